#include "server/store/s3_credentials.h"

#include "server/support/system.h"

/* The file's keys are the variables' names in lower case. nullptr for an empty value too. */
static char *read_value(GKeyFile *file, const char *variable)
{
    g_autofree char *key = g_ascii_strdown(variable, -1);
    g_autofree char *value =
        file ? g_key_file_get_value(file, environment_or("AWS_PROFILE", "default"), key, nullptr)
             : g_strdup(getenv(variable));
    return value && *g_strstrip(value) ? g_steal_pointer(&value) : nullptr;
}

bool s3_credentials_read(s3_credentials *keys, failure *why)
{
    const char *path = environment_or("AWS_SHARED_CREDENTIALS_FILE", nullptr);
    g_autoptr(GKeyFile) file = nullptr;
    if (path && !environment_or("AWS_ACCESS_KEY_ID", nullptr)) {
        file = g_key_file_new();
        g_key_file_load_from_file(file, path, G_KEY_FILE_NONE, nullptr);
    }
    *keys = (s3_credentials){.access_key = read_value(file, "AWS_ACCESS_KEY_ID"),
                             .secret_key = read_value(file, "AWS_SECRET_ACCESS_KEY"),
                             .session_token = read_value(file, "AWS_SESSION_TOKEN")};
    return (keys->access_key && keys->secret_key) ||
           fail_as(why, FAIL_STORAGE_UNAVAILABLE,
                   "S3 storage needs AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or a profile in "
                   "AWS_SHARED_CREDENTIALS_FILE");
}

void s3_credentials_clear(s3_credentials *keys)
{
    g_free(keys->access_key);
    g_free(keys->secret_key);
    g_free(keys->session_token);
}
