/* The keys for S3, from where Amazon's own tools look: AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and
 * AWS_SESSION_TOKEN, or else the profile AWS_PROFILE in the file AWS_SHARED_CREDENTIALS_FILE. */
#ifndef S3_CREDENTIALS_H
#define S3_CREDENTIALS_H

#include <glib.h>

#include "server/support/failure.h"

typedef struct {
    char *access_key, *secret_key;
    char *session_token; /* may be nullptr */
} s3_credentials;

/* Reads them afresh, so that temporary ones can be replaced while the server runs. Clear *keys
 * either way. */
bool s3_credentials_read(s3_credentials *keys, failure *why);
void s3_credentials_clear(s3_credentials *keys);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(s3_credentials, s3_credentials_clear)

#endif
