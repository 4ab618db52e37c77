/* Signed requests to one S3 bucket, over connections that are kept open. */
#ifndef S3_CLIENT_H
#define S3_CLIENT_H

#include <glib.h>

#include "server/store/store.h"

typedef struct s3_client s3_client;

typedef struct {
    const char *method;
    const char *key;   /* nullptr for the bucket itself */
    const char *query; /* may be nullptr; sorted and escaped, because it is signed as it stands */
    const atomic_bool *stop;
    /* A PUT sends, and a GET with a `size` asks for, these bytes of the file or object. */
    int64_t offset, size;
    int fd;           /* for a PUT, the source; for a GET, the target if positive */
    const char *body; /* for a POST */
    bool is_slow;     /* the service may be silent for minutes while it works */
    GString *reply;   /* filled, if set */
    char etag[128];   /* filled */
} s3_request;

s3_client *s3_client_open(const s3_settings *settings, const char *bucket);
void s3_client_close(s3_client *client);

/* These two retry a passing failure for a few seconds, with backoff. */
bool s3_send(s3_client *client, s3_request *request, failure *why);
/* One GET, which advances as it is read, and resumes where it broke off. */
store_reader *s3_open_range(s3_client *client, const char *key, int64_t offset, int64_t size);

/* The text of the next <tag> from *xml on, stepping past it; nullptr if none. The caller frees it.
 */
char *s3_next_element(const char **xml, const char *tag);

#endif
