/* A store in an S3 bucket. */
#include <fcntl.h>
#include <unistd.h>

#include "server/store/s3_client.h"
#include "server/store/s3_credentials.h"

enum { DEFAULT_PART_BYTES = 64 << 20, MAX_PARTS = 10000 };

typedef struct {
    store base;
    s3_client *client;
    char *prefix;
    int64_t part_bytes;
} s3_store;

static char *object_name(const s3_store *self, const char *key)
{
    return g_build_path("/", self->prefix, key, nullptr);
}

/* `whole` describes the file as a single PUT. */
static bool send_parts(s3_store *self, const s3_request *whole, const char *upload, failure *why)
{
    int64_t part_bytes = MAX(self->part_bytes, whole->size / MAX_PARTS + 1);
    g_autoptr(GString) list = g_string_new("<CompleteMultipartUpload>");
    s3_request part = *whole;
    for (int number = 1; part.offset < whole->size; number++, part.offset += part_bytes) {
        g_autofree char *query = g_strdup_printf("partNumber=%d&%s", number, upload);
        part.query = query;
        part.size = MIN(part_bytes, whole->size - part.offset);
        if (!s3_send(self->client, &part, why))
            return false;
        g_string_append_printf(list, "<Part><PartNumber>%d</PartNumber><ETag>%s</ETag></Part>",
                               number, part.etag);
    }
    g_string_append(list, "</CompleteMultipartUpload>");
    return s3_send(self->client,
                   &(s3_request){.method = "POST",
                                 .key = whole->key,
                                 .query = upload,
                                 .body = list->str,
                                 .stop = whole->stop,
                                 .is_slow = true},
                   why);
}

static bool put_in_parts(s3_store *self, const s3_request *whole, failure *why)
{
    g_autoptr(GString) reply = g_string_new(nullptr);
    s3_request begin = {
        .method = "POST", .key = whole->key, .query = "uploads=", .body = "", .reply = reply};
    if (!s3_send(self->client, &begin, why))
        return false;
    const char *xml = reply->str;
    g_autofree char *id = s3_next_element(&xml, "UploadId");
    if (!id)
        return fail_as(why, FAIL_STORAGE_UNAVAILABLE, "S3 did not start a multipart upload");
    g_autofree char *escaped = g_uri_escape_string(id, nullptr, FALSE);
    g_autofree char *upload = g_strconcat("uploadId=", escaped, nullptr);
    if (send_parts(self, whole, upload, why))
        return true;
    failure ignored;
    s3_send(self->client, &(s3_request){.method = "DELETE", .key = whole->key, .query = upload},
            &ignored);
    return false;
}

static bool put(store *base, const char *key, const char *path, const atomic_bool *stop,
                failure *why)
{
    s3_store *self = (s3_store *)base;
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return fail_errno(why, "read a file for the store");
    g_autofree char *name = object_name(self, key);
    s3_request whole = {
        .method = "PUT", .key = name, .stop = stop, .size = lseek(fd, 0, SEEK_END), .fd = fd};
    bool done = whole.size > self->part_bytes ? put_in_parts(self, &whole, why)
                                              : s3_send(self->client, &whole, why);
    close(fd);
    return done;
}

static bool fetch(store *base, const char *key, const char *path, const atomic_bool *stop,
                  failure *why)
{
    s3_store *self = (s3_store *)base;
    int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return fail_errno(why, "copy a file from the store");
    g_autofree char *name = object_name(self, key);
    bool done = s3_send(self->client,
                        &(s3_request){.method = "GET", .key = name, .stop = stop, .fd = fd}, why);
    close(fd);
    if (!done)
        unlink(path);
    return done;
}

static store_reader *open_reader(store *base, const char *key, int64_t offset, int64_t size)
{
    s3_store *self = (s3_store *)base;
    g_autofree char *name = object_name(self, key);
    return s3_open_range(self->client, name, offset, size);
}

/* Removes what one listing names, which is a thousand objects at most. */
static bool remove_page(s3_store *self, const char *query, bool *more, failure *why)
{
    g_autoptr(GString) listing = g_string_new(nullptr);
    if (!s3_send(self->client, &(s3_request){.method = "GET", .query = query, .reply = listing},
                 why))
        return false;
    *more = strstr(listing->str, "<IsTruncated>true") != nullptr;
    for (const char *xml = listing->str;;) {
        g_autofree char *name = s3_next_element(&xml, "Key");
        if (!name)
            return true;
        if (!s3_send(self->client, &(s3_request){.method = "DELETE", .key = name}, why))
            return false;
    }
}

static bool remove_folder(store *base, const char *folder, failure *why)
{
    s3_store *self = (s3_store *)base;
    g_autofree char *name = object_name(self, folder);
    g_autofree char *escaped = g_uri_escape_string(name, nullptr, FALSE);
    g_autofree char *query = g_strconcat("list-type=2&prefix=", escaped, "%2F", nullptr);
    for (bool more = true; more;)
        if (!remove_page(self, query, &more, why))
            return false;
    return true;
}

static void close_store(store *base)
{
    s3_store *self = (s3_store *)base;
    s3_client_close(self->client);
    g_free(self->prefix);
    g_free(self);
}

store *s3_store_open(const s3_settings *settings, failure *why)
{
    if (!g_regex_match_simple("^s3://[A-Za-z0-9._-]+(/[A-Za-z0-9._-]+)*/?$", settings->url, 0, 0)) {
        failure_set(why, FAIL_INVALID_SETTING,
                    "--storage takes s3://BUCKET or s3://BUCKET/PREFIX, written with letters, "
                    "digits and ._- only");
        return nullptr;
    }
    g_auto(s3_credentials) keys = {};
    if (!s3_credentials_read(&keys, why)) {
        why->code = FAIL_INVALID_SETTING;
        return nullptr;
    }
    g_auto(GStrv) parts = g_strsplit(settings->url + strlen("s3://"), "/", 2);
    s3_store *self = g_new0(s3_store, 1);
    self->base = (store){.put = put,
                         .fetch = fetch,
                         .open = open_reader,
                         .remove = remove_folder,
                         .close = close_store};
    self->client = s3_client_open(settings, parts[0]);
    self->prefix = g_strdup(parts[1] ? parts[1] : "");
    self->part_bytes = settings->part_bytes ? settings->part_bytes : DEFAULT_PART_BYTES;
    return &self->base;
}
