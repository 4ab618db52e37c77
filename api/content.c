#include "api/content.h"

#include <inttypes.h>

typedef struct {
    int64_t offset, size;
    GString *bytes; /* nullptr for a stored object */
    store_key key;
} piece;

struct content {
    request *origin;
    GArray *pieces;
    int64_t size;
    uint32_t checksum;
    guint current;        /* reading uses the pieces up */
    store_reader *reader; /* of that piece, or nullptr */
};

content *content_new(request *origin)
{
    request_hold_job(origin);
    content *self = g_new(content, 1);
    *self = (content){.origin = origin, .pieces = g_array_new(FALSE, FALSE, sizeof(piece))};
    return self;
}

static void close_reader(content *self)
{
    if (self->reader)
        self->reader->close(self->reader);
    self->reader = nullptr;
}

void content_free(content *self)
{
    if (!self)
        return;
    close_reader(self);
    for (guint i = 0; i < self->pieces->len; i++)
        if (g_array_index(self->pieces, piece, i).bytes)
            g_string_free(g_array_index(self->pieces, piece, i).bytes, TRUE);
    g_array_free(self->pieces, TRUE);
    g_free(self);
}

static void add_piece(content *self, piece added)
{
    g_array_append_val(self->pieces, added);
    self->size += added.size;
}

void content_add_bytes(content *self, GString *bytes)
{
    add_piece(self, (piece){.size = (int64_t)bytes->len, .bytes = bytes});
}

void content_add_part(content *self, const stored_file *file, int64_t offset, int64_t size)
{
    const job_record *job = self->origin->job;
    add_piece(
        self,
        (piece){.offset = offset, .size = size, .key = job_key(job->id, job->attempt, file->key)});
}

void content_add_file(content *self, const stored_file *file)
{
    self->checksum ^= file->crc;
    content_add_part(self, file, 0, file->size);
}

int64_t content_size(const content *self)
{
    return self->size;
}

char *content_etag(const content *self)
{
    return g_strdup_printf("\"%" PRIx64 "-%08" PRIx32 "\"", self->size, self->checksum);
}

void content_select(content *self, int64_t start, int64_t length)
{
    for (guint i = 0; i < self->pieces->len; i++) {
        piece *one = &g_array_index(self->pieces, piece, i);
        int64_t skipped = MIN(start, one->size);
        one->offset += skipped;
        one->size = MIN(one->size - skipped, length);
        start -= skipped;
        length -= one->size;
    }
}

static size_t read_stored(content *self, const piece *from, char *buffer, size_t size)
{
    store *files = self->origin->api->jobs->store;
    failure *why = &self->origin->problem;
    if (!self->reader)
        self->reader = files->open(files, from->key.text, from->offset, from->size);
    size_t count = self->reader->read(self->reader, buffer, size, why);
    if (count == 0 && why->code == FAIL_NOT_FOUND)
        failure_set(why, FAIL_RESULT_LOST, RESULT_LOST_MESSAGE);
    return count;
}

ssize_t content_read(content *self, char *buffer, size_t size)
{
    for (; self->current < self->pieces->len; self->current++, close_reader(self)) {
        piece *from = &g_array_index(self->pieces, piece, self->current);
        size_t count = (size_t)MIN(from->size, (int64_t)size);
        if (count == 0)
            continue;
        if (from->bytes)
            memcpy(buffer, from->bytes->str + from->offset, count);
        else if ((count = read_stored(self, from, buffer, count)) == 0)
            return -1;
        from->offset += (int64_t)count;
        from->size -= (int64_t)count;
        return (ssize_t)count;
    }
    return 0;
}
