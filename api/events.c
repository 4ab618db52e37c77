/* Server-sent events. Everything comes from the database, so any replica can serve the stream, and
 * a client that reconnects with Last-Event-ID carries on where it was. */
#include <math.h>
#include <stdio.h>

#include "api/job_view.h"
#include "api/reply.h"
#include "api/routes.h"
#include "server/support/changes.h"
#include "server/support/system.h"

#define PING_SECONDS 10.0

enum { BLOCK_BYTES = 32 << 10, RECONNECT_MS = 1000 };

typedef struct {
    request *request;
    GString *text;
    size_t sent; /* bytes of `text` */
    bool ended;
    int attempt;
    json_int_t costs_sent; /* of that attempt */
    json_t *last_progress;
} stream;

static void add_event(stream *self, const char *name, const json_t *data)
{
    g_autofree char *line = json_dumps(data, JSON_LINE);
    g_string_append_printf(self->text, "event: %s\ndata: %s\nid: %d.%lld\n\n", name, line,
                           self->attempt, self->costs_sent);
}

static void add_progress(stream *self, const job_record *job)
{
    json_auto_t *progress = json_pack("{s:s, s:i, s:o}", "status", job_status_name(job->status),
                                      "attempt", self->attempt, "progress", progress_to_json(job));
    if (json_equal(progress, self->last_progress))
        return;
    add_event(self, "progress", progress);
    json_decref(self->last_progress);
    self->last_progress = json_incref(progress);
}

static bool add_new_events(stream *self)
{
    request *origin = self->request;
    if (!request_load_job(origin))
        return false;
    if (self->attempt != origin->job->attempt)
        self->costs_sent = 0;
    self->attempt = origin->job->attempt;
    json_auto_t *costs = queue_read_costs(&origin->api->jobs->queue, origin->job_id, self->attempt,
                                          self->costs_sent, &origin->problem);
    if (!costs)
        return false;
    if (self->costs_sent == 0) /* so that clients learn of a new attempt before its costs */
        add_progress(self, origin->job);
    for (size_t i = 0; i < json_array_size(costs); i++) {
        self->costs_sent++;
        add_event(self, "cost", json_array_get(costs, i));
    }
    add_progress(self, origin->job);
    if (!job_has_ended(origin->job->status))
        return true;
    json_auto_t *job = job_to_json(origin->api, origin->job);
    add_event(self, "done", job);
    return false;
}

/* Blocks until there is text to send, or the stream has ended. */
static void refill(stream *self)
{
    const request *origin = self->request;
    double ping_at =
        monotonic_seconds() + fmin(PING_SECONDS, origin->api->config->client_timeout / 2);
    g_string_truncate(self->text, 0);
    self->sent = 0;
    while (!self->ended && self->text->len == 0) {
        unsigned version = changes_version(origin->job_id);
        self->ended = !add_new_events(self);
        double left = ping_at - monotonic_seconds();
        if (self->ended || self->text->len)
            return;
        if (left <= 0)
            g_string_append(self->text, ": ping\n\n");
        else
            self->ended = !request_await_job(origin, version, left);
    }
}

static ssize_t read_stream(void *context, uint64_t position, char *buffer, size_t size)
{
    (void)position;
    stream *self = context;
    client_enter(self->request->client, CLIENT_SERVED);
    if (self->sent == self->text->len)
        refill(self);
    client_enter(self->request->client, CLIENT_RECEIVING);
    size = MIN(size, self->text->len - self->sent);
    memcpy(buffer, self->text->str + self->sent, size);
    self->sent += size;
    return size ? (ssize_t)size : MHD_CONTENT_READER_END_OF_STREAM;
}

static void free_stream(void *context)
{
    stream *self = context;
    g_string_free(self->text, TRUE);
    json_decref(self->last_progress);
    g_free(self);
}

bool get_events(request *self)
{
    if (!request_may_wait(self))
        return false;
    stream *events = g_new0(stream, 1);
    *events = (stream){.request = self, .text = g_string_new(NULL)};
    g_string_printf(events->text, "retry: %d\n\n", RECONNECT_MS);
    const char *last_id = request_header(self, "Last-Event-ID");
    if (last_id)
        sscanf(last_id, "%9d.%15lld", &events->attempt, &events->costs_sent);
    events->costs_sent = MAX(events->costs_sent, 0);
    if (!reply_with(self, MHD_HTTP_OK, "text/event-stream",
                    MHD_create_response_from_callback(MHD_SIZE_UNKNOWN, BLOCK_BYTES, read_stream,
                                                      events, free_stream))) {
        free_stream(events);
        return false;
    }
    reply_header(self, "X-Accel-Buffering", "no"); /* or nginx holds the events back */
    return true;
}
