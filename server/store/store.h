/* Where uploads and stems are kept: a folder or an S3 bucket. Safe to use from any thread.
 *
 * Keys are paths of letters, digits and ./_- only. A missing key is FAIL_NOT_FOUND, and an outage
 * that is worth waiting out FAIL_STORAGE_UNAVAILABLE. `stop` may be NULL; once it is true, a long
 * transfer gives up. */
#ifndef STORE_H
#define STORE_H

#include <stdatomic.h>

#include "server/support/failure.h"

typedef struct store store;
struct store {
    /* Durable on return. The file at `path` must not be changed afterwards, only removed. */
    bool (*put)(store *self, const char *key, const char *path, const atomic_bool *stop,
                failure *why);
    /* Makes the content readable at `path`, which must not exist. */
    bool (*fetch)(store *self, const char *key, const char *path, const atomic_bool *stop,
                  failure *why);
    /* Reads exactly `size` bytes. */
    bool (*read)(store *self, const char *key, int64_t offset, void *buffer, size_t size,
                 failure *why);
    /* Removes every key under `folder`/; there need not be any. */
    bool (*remove)(store *self, const char *folder, failure *why);
    void (*close)(store *self);
    size_t read_size;    /* how much to ask of `read` at a time */
    bool syncs_in_place; /* `put` links and fsyncs the given file, where it can */
};

store *folder_store_open(const char *path, failure *why);

typedef struct {
    const char *url;      /* s3://bucket or s3://bucket/prefix */
    const char *endpoint; /* NULL for Amazon's */
    const char *region, *access_key, *secret_key;
    const char *session_token; /* may be NULL */
    int64_t part_bytes;        /* larger files go up in parts; 0 for the default */
} s3_settings;

store *s3_store_open(const s3_settings *settings, failure *why);

#endif
