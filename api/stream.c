#include "api/stream.h"

#include "api/reply.h"
#include "server/support/log.h"

enum { BLOCK_BYTES = 64 << 10 };

typedef struct {
    request *origin;
    stream_source source;
    stream_step last;
    GString *bytes;
    size_t sent; /* of them */
} stream;

/* A reset, because to a client or proxy of HTTP/1.0 a closed connection is a whole reply. */
static ssize_t break_off(const stream *self)
{
    log_failure("reply_broken_off", self->origin->job_id, &self->origin->problem);
    const struct sockaddr nowhere = {.sa_family = AF_UNSPEC};
    (void)connect(client_socket(self->origin->client), &nowhere, sizeof nowhere);
    return MHD_CONTENT_READER_END_WITH_ERROR;
}

static ssize_t read_stream(void *context, uint64_t, char *buffer, size_t size)
{
    stream *self = context;
    while (self->sent == self->bytes->len && self->last == STREAM_MORE) {
        self->sent = 0;
        request_set_phase(self->origin, CLIENT_SERVED);
        self->last = self->source.next(self->source.state, g_string_truncate(self->bytes, 0));
        request_set_phase(self->origin, CLIENT_RECEIVING);
    }
    if (self->last == STREAM_BROKEN)
        return break_off(self);
    size = MIN(size, self->bytes->len - self->sent);
    memcpy(buffer, self->bytes->str + self->sent, size);
    self->sent += size;
    client_count_bytes(self->origin->client, size);
    return size ? (ssize_t)size : MHD_CONTENT_READER_END_OF_STREAM;
}

static void free_stream(void *context)
{
    stream *self = context;
    self->source.free(self->source.state);
    g_string_free(self->bytes, TRUE);
    g_free(self);
}

bool reply_stream(request *self, unsigned status, const char *type, stream_source source)
{
    stream *body = g_new(stream, 1);
    *body = (stream){.origin = self, .source = source, .bytes = g_string_new(nullptr)};
    body->last = source.next(source.state, body->bytes);
    uint64_t size = body->last == STREAM_ENDED ? body->bytes->len : MHD_SIZE_UNKNOWN;
    if (body->last == STREAM_BROKEN ||
        !reply_with(
            self, status, type,
            MHD_create_response_from_callback(size, BLOCK_BYTES, read_stream, body, free_stream))) {
        free_stream(body);
        return false;
    }
    reply_header(self, "X-Accel-Buffering", "no"); /* or nginx holds the bytes back */
    return true;
}
