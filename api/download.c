#include "api/download.h"

#include <inttypes.h>

#include "api/headers.h"
#include "api/reply.h"
#include "server/support/log.h"

enum { BLOCK_BYTES = 256 << 10, FIRST_BYTES = 4096 };

typedef struct {
    request *origin;
    content *file;
    int64_t start, length; /* of what is sent */
    /* Read before the headers, so that an outage gives a 503. It reaches past a ZIP's header. */
    char first[FIRST_BYTES];
    size_t first_size;
} download;

static void free_download(void *context)
{
    content_free(((download *)context)->file);
    g_free(context);
}

static ssize_t read_block(void *context, uint64_t position, char *buffer, size_t size)
{
    download *self = context;
    ssize_t count = (ssize_t)MIN(size, self->first_size - position);
    if (position < self->first_size) {
        memcpy(buffer, self->first + position, count);
    } else if ((count = content_read(self->file, buffer, size)) <= 0) {
        log_failure("download_failed", self->origin->job_id, &self->origin->problem);
        return MHD_CONTENT_READER_END_WITH_ERROR;
    }
    client_count_bytes(self->origin->client, count);
    return count;
}

/* On success the response owns the download. */
static bool send_content(download *self, unsigned status, const char *type)
{
    request *origin = self->origin;
    bool has_body = status != MHD_HTTP_NOT_MODIFIED && strcmp(origin->method, "HEAD") != 0;
    content_select(self->file, self->start, self->length);
    while (has_body && self->first_size < (size_t)MIN(self->length, FIRST_BYTES)) {
        ssize_t count = content_read(self->file, self->first + self->first_size,
                                     FIRST_BYTES - self->first_size);
        if (count < 0)
            return false;
        self->first_size += count;
    }
    return reply_with(origin, status, type,
                      MHD_create_response_from_callback(self->length,
                                                        CLAMP(self->length, 1, BLOCK_BYTES),
                                                        read_block, self, free_download));
}

/* The order is that of RFC 9110, 13.2.2. */
static unsigned choose_status(download *self, const char *etag)
{
    const request *origin = self->origin;
    int64_t size = self->length = content_size(self->file);
    if (strcmp(origin->method, "POST") == 0)
        return MHD_HTTP_OK;
    const char *expected = request_header(origin, "If-Match");
    if (expected && !header_lists(expected, etag) && !header_is(expected, "*"))
        return MHD_HTTP_PRECONDITION_FAILED;
    const char *cached = request_header(origin, "If-None-Match");
    if (cached && (strstr(cached, etag) || header_is(cached, "*")))
        return MHD_HTTP_NOT_MODIFIED;
    const char *resumed = request_header(origin, "If-Range");
    const char *range =
        !resumed || strcmp(resumed, etag) == 0 ? request_header(origin, "Range") : nullptr;
    range_kind kind = header_range(range, size, &self->start, &self->length);
    return kind == RANGE_WHOLE  ? MHD_HTTP_OK
           : kind == RANGE_PART ? MHD_HTTP_PARTIAL_CONTENT
                                : MHD_HTTP_RANGE_NOT_SATISFIABLE;
}

static bool refuse(request *origin, unsigned status, int64_t size)
{
    if (status == MHD_HTTP_PRECONDITION_FAILED)
        return fail_as(&origin->problem, FAIL_PRECONDITION_FAILED, "the file has another ETag");
    failure_set(&origin->problem, FAIL_RANGE_NOT_SATISFIABLE, "the file has %" PRId64 " bytes",
                size);
    bool replied = reply_problem(origin);
    reply_header(origin, "Content-Range", "bytes */%" PRId64, size);
    return replied;
}

bool reply_download(request *self, content *file, const char *type, const char *file_name)
{
    download *body = g_new(download, 1);
    *body = (download){.origin = self, .file = file};
    int64_t size = content_size(file);
    g_autofree char *etag = content_etag(file);
    unsigned status = choose_status(body, etag);
    bool refused = status >= MHD_HTTP_BAD_REQUEST;
    if (refused || !send_content(body, status, type)) {
        free_download(body);
        return refused && refuse(self, status, size);
    }
    reply_header(self, "ETag", "%s", etag);
    reply_header(self, "Accept-Ranges", "bytes");
    reply_header(self, "Cache-Control", "private, no-cache");
    if (status == MHD_HTTP_PARTIAL_CONTENT)
        reply_header(self, "Content-Range", "bytes %" PRId64 "-%" PRId64 "/%" PRId64, body->start,
                     body->start + body->length - 1, size);
    if (file_name)
        reply_offer_as(self, file_name);
    return true;
}
