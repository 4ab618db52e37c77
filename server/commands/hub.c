#include "server/commands/hub.h"

#include <curl/curl.h>
#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <unistd.h>

#include "server/support/files.h"
#include "server/support/system.h"

enum { MAX_REDIRECTS = 5, STALL_SECONDS = 60, HTTP_OK = 200 };
#define MAX_BYTES (2000 * MEGABYTE)

typedef struct {
    const hub_request *request;
    CURL *handle;
    int file, write_error;
    GChecksum *checksum;
    int64_t bytes;
} download;

/* From the hub's own reply, or one on the way: the store that it sends us to has other tags. */
static const char *stated(CURL *handle, const char *name)
{
    struct curl_header *header;
    for (int reply = 0; reply <= MAX_REDIRECTS; reply++)
        if (curl_easy_header(handle, name, 0, CURLH_HEADER, reply, &header) == CURLHE_OK)
            return header->value;
    return nullptr;
}

static size_t receive(char *bytes, size_t one, size_t size, void *context)
{
    download *self = context;
    size *= one;
    self->bytes += (int64_t)size;
    if (self->bytes > MAX_BYTES)
        return 0;
    g_checksum_update(self->checksum, (const guchar *)bytes, (gssize)size);
    self->write_error = write_all(self->file, bytes, size) ? 0 : errno;
    return self->write_error ? 0 : size;
}

static int report(void *context, curl_off_t total, curl_off_t done, curl_off_t, curl_off_t)
{
    const hub_request *request = ((download *)context)->request;
    request->on_progress(request->context, request->file, total ? (double)done / (double)total : 0);
    return request->is_cancelled(request->context);
}

static CURLcode perform(download *self, const char *url)
{
    CURL *handle = self->handle;
    curl_easy_setopt(handle, CURLOPT_URL, url);
    curl_easy_setopt(handle, CURLOPT_PROTOCOLS_STR, "http,https");
    curl_easy_setopt(handle, CURLOPT_REDIR_PROTOCOLS_STR,
                     g_str_has_prefix(url, "http:") ? "http,https" : "https");
    curl_easy_setopt(handle, CURLOPT_USERAGENT, "stemd/" STEMD_VERSION);
    curl_easy_setopt(handle, CURLOPT_FOLLOWLOCATION, 1L);
    curl_easy_setopt(handle, CURLOPT_MAXREDIRS, (long)MAX_REDIRECTS);
    curl_easy_setopt(handle, CURLOPT_FAILONERROR, 1L);
    curl_easy_setopt(handle, CURLOPT_CONNECTTIMEOUT, (long)STALL_SECONDS);
    curl_easy_setopt(handle, CURLOPT_LOW_SPEED_LIMIT, 1L);
    curl_easy_setopt(handle, CURLOPT_LOW_SPEED_TIME, (long)STALL_SECONDS);
    curl_easy_setopt(handle, CURLOPT_WRITEFUNCTION, receive);
    curl_easy_setopt(handle, CURLOPT_WRITEDATA, self);
    curl_easy_setopt(handle, CURLOPT_XFERINFOFUNCTION, report);
    curl_easy_setopt(handle, CURLOPT_XFERINFODATA, self);
    curl_easy_setopt(handle, CURLOPT_NOPROGRESS, 0L);
    return curl_easy_perform(handle);
}

static stemd_status verify(const download *self, stemd_error *error)
{
    const char *file = self->request->file, *size = stated(self->handle, "X-Linked-Size");
    if (size && g_ascii_strtoll(size, nullptr, 10) != self->bytes)
        return stemd_fail(error, STEMD_ERR_MODEL,
                          "%s has the wrong size: %jd bytes came, and the hub states %.20s", file,
                          (intmax_t)self->bytes, size);
    const char *tag = stated(self->handle, "X-Linked-Etag");
    tag = tag ? tag : stated(self->handle, "ETag");
    if (!tag || !g_regex_match_simple("[0-9a-f]{64}", tag, 0, 0))
        return stemd_fail(error, STEMD_ERR_MODEL, "the hub states no SHA-256 hash to check %s by",
                          file);
    if (!strstr(tag, g_checksum_get_string(self->checksum)))
        return stemd_fail(error, STEMD_ERR_MODEL,
                          "%s came damaged: its SHA-256 hash is not the one that the hub states",
                          file);
    return STEMD_OK;
}

static stemd_status fetch(download *self, stemd_error *error)
{
    const hub_request *request = self->request;
    g_autofree char *url =
        g_build_path("/", environment_or("HF_ENDPOINT", "https://huggingface.co"),
                     request->repository, "resolve/main", request->file, nullptr);
    CURLcode code = perform(self, url);
    long status = 0;
    curl_easy_getinfo(self->handle, CURLINFO_RESPONSE_CODE, &status);
    if (code == CURLE_ABORTED_BY_CALLBACK)
        return stemd_fail(error, STEMD_ERR_CANCELLED, "cancelled");
    if (self->write_error || fsync(self->file) != 0)
        return stemd_fail(error, STEMD_ERR_IO, "cannot write %s: %s", request->file,
                          strerror(self->write_error ? self->write_error : errno));
    if (code == CURLE_HTTP_RETURNED_ERROR || (code == CURLE_OK && status != HTTP_OK))
        return stemd_fail(error, STEMD_ERR_IO, "the hub answered %s of %s with status %ld",
                          request->file, request->repository, status);
    if (code != CURLE_OK)
        return stemd_fail(
            error, STEMD_ERR_IO, "cannot download %s of %s: %s", request->file, request->repository,
            self->bytes > MAX_BYTES ? "it is far too large" : curl_easy_strerror(code));
    return verify(self, error);
}

stemd_status hub_download(const hub_request *request, stemd_error *error)
{
    download self = {.request = request,
                     .file = open(request->path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666)};
    if (self.file < 0)
        return stemd_fail(error, STEMD_ERR_IO, "cannot write %s: %s", request->path,
                          strerror(errno));
    self.handle = curl_easy_init();
    self.checksum = g_checksum_new(G_CHECKSUM_SHA256);
    stemd_status status =
        self.handle ? fetch(&self, error) : stemd_fail(error, STEMD_ERR_MEMORY, "out of memory");
    g_checksum_free(self.checksum);
    curl_easy_cleanup(self.handle);
    close(self.file);
    return status;
}
