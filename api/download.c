#include "api/download.h"

#include <inttypes.h>

#include "api/headers.h"
#include "api/reply.h"
#include "server/support/log.h"

typedef struct {
    int64_t size;
    GString *bytes; /* NULL for a stored object */
    store_key key;
} piece;

struct download {
    request *origin;
    GArray *pieces;
    int64_t size;
    uint32_t checksum;
    int64_t start, length; /* of what is sent */
    char *first_block;     /* read before the headers, so that an outage gives a 503 */
    size_t block_size;
};

download *download_new(request *origin)
{
    download *self = g_new0(download, 1);
    self->origin = origin;
    self->pieces = g_array_new(FALSE, FALSE, sizeof(piece));
    return self;
}

static void free_download(void *context)
{
    download *self = context;
    for (guint i = 0; i < self->pieces->len; i++)
        if (g_array_index(self->pieces, piece, i).bytes)
            g_string_free(g_array_index(self->pieces, piece, i).bytes, TRUE);
    g_array_free(self->pieces, TRUE);
    g_free(self->first_block);
    g_free(self);
}

static void add_piece(download *self, piece added)
{
    g_array_append_val(self->pieces, added);
    self->size += added.size;
}

void download_add_bytes(download *self, GString *bytes)
{
    add_piece(self, (piece){.size = (int64_t)bytes->len, .bytes = bytes});
}

void download_add_file(download *self, const stored_file *file)
{
    const job_record *job = self->origin->job;
    self->checksum ^= file->crc;
    add_piece(self, (piece){.size = file->size, .key = job_key(job->id, job->attempt, file->name)});
}

static bool fill(const download *self, int64_t offset, char *buffer, size_t size)
{
    store *files = self->origin->api->jobs->store;
    for (guint i = 0; size > 0; i++) {
        const piece *from = &g_array_index(self->pieces, piece, i);
        size_t count = (size_t)CLAMP(from->size - offset, 0, (int64_t)size);
        if (count && from->bytes)
            memcpy(buffer, from->bytes->str + offset, count);
        else if (count &&
                 !files->read(files, from->key.text, offset, buffer, count, &self->origin->problem))
            return false;
        offset = MAX(0, offset - from->size);
        buffer += count;
        size -= count;
    }
    return true;
}

static ssize_t read_block(void *context, uint64_t position, char *buffer, size_t size)
{
    download *self = context;
    size = MIN(size, self->length - position);
    if (self->first_block && position < self->block_size) {
        size = MIN(size, self->block_size - position);
        memcpy(buffer, self->first_block + position, size);
    } else if (!fill(self, self->start + (int64_t)position, buffer, size)) {
        log_failure("download_failed", self->origin->job_id, &self->origin->problem);
        return MHD_CONTENT_READER_END_WITH_ERROR;
    }
    client_count_bytes(self->origin->client, size);
    return (ssize_t)size;
}

/* On success the response owns the download. */
static bool send_content(download *self, unsigned status, const char *type)
{
    request *origin = self->origin;
    self->block_size = CLAMP((size_t)self->length, 1, origin->api->jobs->store->read_size);
    if (status != MHD_HTTP_NOT_MODIFIED && self->length && strcmp(origin->method, "HEAD") != 0) {
        self->first_block = g_malloc(self->block_size);
        if (!fill(self, self->start, self->first_block, self->block_size))
            return false;
    }
    return reply_with(origin, status, type,
                      MHD_create_response_from_callback(self->length, self->block_size, read_block,
                                                        self, free_download));
}

static unsigned choose_status(download *self, const char *etag)
{
    const request *origin = self->origin;
    self->length = self->size;
    if (strcmp(origin->method, "POST") == 0)
        return MHD_HTTP_OK;
    const char *cached = request_header(origin, "If-None-Match");
    if (cached && (strstr(cached, etag) || strcmp(cached, "*") == 0))
        return MHD_HTTP_NOT_MODIFIED;
    const char *resumed = request_header(origin, "If-Range");
    const char *range =
        !resumed || strcmp(resumed, etag) == 0 ? request_header(origin, "Range") : NULL;
    range_kind kind = header_range(range, self->size, &self->start, &self->length);
    return kind == RANGE_WHOLE  ? MHD_HTTP_OK
           : kind == RANGE_PART ? MHD_HTTP_PARTIAL_CONTENT
                                : MHD_HTTP_RANGE_NOT_SATISFIABLE;
}

static bool refuse_range(request *origin, int64_t size)
{
    failure_set(&origin->problem, FAIL_RANGE_NOT_SATISFIABLE, "the file has %" PRId64 " bytes",
                size);
    bool replied = reply_problem(origin);
    reply_header(origin, "Content-Range", "bytes */%" PRId64, size);
    return replied;
}

bool download_reply(download *self, const char *type, const char *file_name)
{
    request *origin = self->origin;
    int64_t size = self->size;
    g_autofree char *etag = g_strdup_printf("\"%" PRIx64 "-%08" PRIx32 "\"", size, self->checksum);
    unsigned status = choose_status(self, etag);
    if (status == MHD_HTTP_RANGE_NOT_SATISFIABLE || !send_content(self, status, type)) {
        free_download(self);
        return status == MHD_HTTP_RANGE_NOT_SATISFIABLE && refuse_range(origin, size);
    }
    reply_header(origin, "ETag", "%s", etag);
    reply_header(origin, "Accept-Ranges", "bytes");
    reply_header(origin, "Cache-Control", "private, no-cache");
    if (status == MHD_HTTP_PARTIAL_CONTENT)
        reply_header(origin, "Content-Range", "bytes %" PRId64 "-%" PRId64 "/%" PRId64, self->start,
                     self->start + self->length - 1, size);
    if (file_name) {
        g_autofree char *disposition = header_attachment(file_name);
        reply_header(origin, "Content-Disposition", "%s", disposition);
    }
    return true;
}
