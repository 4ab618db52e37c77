/* Where uploads and stems are kept: a folder or an S3 bucket. Safe to use from any thread.
 *
 * Keys are paths of letters, digits and ./_- only. A missing key is FAIL_NOT_FOUND, an outage that
 * is worth waiting out FAIL_STORAGE_UNAVAILABLE, and a refusal that is not FAIL_STORAGE_REFUSED. No
 * call waits for ever. `stop` may be nullptr; once it is true, a long transfer gives up. */
#ifndef STORE_H
#define STORE_H

#include <stdatomic.h>

#include "server/support/failure.h"

typedef struct store_reader store_reader;
struct store_reader {
    /* Reads from 1 to `size` bytes, or fails with 0. Do not read past the range or a failure. */
    size_t (*read)(store_reader *self, void *buffer, size_t size, failure *why);
    void (*close)(store_reader *self);
};

typedef struct store store;
struct store {
    /* Durable on return. The file at `path` must not be changed afterwards, only removed. */
    bool (*put)(store *self, const char *key, const char *path, const atomic_bool *stop,
                failure *why);
    /* Makes the content readable at `path`, which must not exist. */
    bool (*fetch)(store *self, const char *key, const char *path, const atomic_bool *stop,
                  failure *why);
    /* For a range of bytes, in order. Any failure shows at the first read. */
    store_reader *(*open)(store *self, const char *key, int64_t offset, int64_t size);
    /* Removes every key under `folder`/; there need not be any. */
    bool (*remove)(store *self, const char *folder, failure *why);
    void (*close)(store *self);
    bool syncs_in_place; /* `put` links and fsyncs the given file, where it can */
};

/* Whether `key` is there and can be read. It must not be empty. */
bool store_has(store *self, const char *key, failure *why);

store *folder_store_open(const char *path, failure *why);

typedef struct {
    const char *url;      /* s3://bucket or s3://bucket/prefix */
    const char *endpoint; /* nullptr for Amazon's */
    const char *region;
    int64_t part_bytes; /* larger files go up in parts; 0 for the default */
} s3_settings;

/* Credentials are found as s3_credentials.h says. */
store *s3_store_open(const s3_settings *settings, failure *why);

#endif
