/* Server-sent events. Everything comes from the database, so any replica can serve the stream, and
 * a client that reconnects with Last-Event-ID carries on where it was. */
#include <math.h>
#include <stdio.h>

#include "api/job_text.h"
#include "api/job_view.h"
#include "api/routes.h"
#include "server/jobs/cost_log.h"
#include "server/support/changes.h"
#include "server/support/system.h"

#define PING_SECONDS 10.0

enum { RECONNECT_MS = 1000 };

typedef struct {
    request *request;
    bool begun;
    int attempt;
    json_int_t costs_sent; /* of that attempt */
    json_t *last_progress;
    stream_source job; /* the data of `done`, once that has begun */
} events;

static void end_event(const events *self, GString *out)
{
    g_string_append_printf(out, "id: %d.%lld\n\n", self->attempt, self->costs_sent);
}

static void add_event(const events *self, GString *out, const char *name, const json_t *data)
{
    g_autofree char *line = json_dumps(data, JSON_LINE);
    g_string_append_printf(out, "event: %s\ndata: %s\n", name, line);
    end_event(self, out);
}

static void add_progress(events *self, GString *out)
{
    const job_record *job = self->request->job;
    json_auto_t *progress = json_pack("{s:s, s:i, s:o}", "status", job_status_name(job->status),
                                      "attempt", self->attempt, "progress", progress_to_json(job));
    if (json_equal(progress, self->last_progress))
        return;
    add_event(self, out, "progress", progress);
    json_decref(self->last_progress);
    self->last_progress = json_incref(progress);
}

static bool add_new_events(events *self, GString *out)
{
    request *origin = self->request;
    if (!origin->holds_job && !request_load_job(origin))
        return false;
    request_hold_job(origin);
    if (self->attempt != origin->job->attempt)
        self->costs_sent = 0;
    self->attempt = origin->job->attempt;
    json_auto_t *costs = cost_log_read(&origin->api->jobs->queue,
                                       (lease){.id = origin->job_id, .attempt = self->attempt},
                                       self->costs_sent, &origin->problem);
    if (!costs)
        return false;
    if (self->costs_sent == 0) /* so that clients learn of a new attempt before its costs */
        add_progress(self, out);
    for (size_t i = 0; i < json_array_size(costs); i++) {
        self->costs_sent++;
        add_event(self, out, "cost", json_array_get(costs, i));
    }
    add_progress(self, out);
    if (job_has_ended(origin->job->status) && json_array_size(costs) == 0) {
        g_string_append(out, "event: done\ndata: ");
        self->job = job_text(origin);
    }
    return true;
}

/* A stream that has to stop between events just ends, and the client reconnects. */
static stream_step await_events(events *self, GString *out)
{
    const request *origin = self->request;
    double ping_at =
        monotonic_seconds() + fmin(PING_SECONDS, origin->api->config->keepalive_seconds);
    while (out->len == 0) {
        unsigned version = changes_version(origin->job_id);
        if (!add_new_events(self, out))
            return STREAM_ENDED;
        double left = ping_at - monotonic_seconds();
        if (out->len == 0 && left <= 0)
            g_string_append(out, ": ping\n\n");
        if (out->len == 0 && !request_await_job(origin, version, left))
            return STREAM_ENDED;
    }
    return STREAM_MORE;
}

static stream_step next_events(void *state, GString *out)
{
    events *self = state;
    if (!self->begun) {
        self->begun = true;
        g_string_append_printf(out, "retry: %d\n\n", RECONNECT_MS);
        return STREAM_MORE;
    }
    if (!self->job.state)
        return await_events(self, out);
    stream_step step = self->job.next(self->job.state, out);
    if (step == STREAM_ENDED)
        end_event(self, out);
    return step;
}

static void free_events(void *state)
{
    events *self = state;
    if (self->job.state)
        self->job.free(self->job.state);
    json_decref(self->last_progress);
    g_free(self);
}

bool get_events(request *self)
{
    if (!request_may_wait(self))
        return false;
    events *state = g_new(events, 1);
    *state = (events){.request = self};
    const char *last_id = request_header(self, "Last-Event-ID");
    if (last_id) /* NOLINTNEXTLINE(bugprone-unchecked-string-to-number-conversion): these fit */
        sscanf(last_id, "%9d.%15lld", &state->attempt, &state->costs_sent);
    state->costs_sent = MAX(state->costs_sent, 0);
    return reply_stream(self, MHD_HTTP_OK, "text/event-stream",
                        (stream_source){.next = next_events, .free = free_events, .state = state});
}
