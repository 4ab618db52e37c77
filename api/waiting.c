#include "api/waiting.h"

#include <math.h>

#include "api/archive.h"
#include "api/headers.h"
#include "api/job_text.h"
#include "api/reply.h"
#include "api/routes.h"
#include "server/support/changes.h"
#include "server/support/system.h"

enum { BLOCK_BYTES = 256 << 10 };

typedef struct {
    request *origin;
    double until;
    bool needs_success, as_archive;
    bool begun;
    uint64_t fillers;
    /* One of these, once the wait is over. */
    stream_source text;
    content *rest;
} late_reply;

typedef enum { WAIT_GOES_ON, WAIT_IS_OVER, WAIT_FAILED } wait_state;

void stop_waiting(request *self, bool has_left)
{
    if (!self->is_synchronous)
        return;
    self->is_synchronous = false;
    self->api->synchronous--;
    if (has_left && !request_header(self, "Idempotency-Key"))
        request_cancel_job(self);
}

/* For one period of silence at most. Leaves the request's job up to date. */
static wait_state wait_a_while(const late_reply *self)
{
    request *origin = self->origin;
    double pause_at = monotonic_seconds() + origin->api->config->keepalive_seconds;
    for (bool worth_waiting = true;;) {
        unsigned version = changes_version(origin->job_id);
        if (!request_load_job(origin))
            return WAIT_FAILED;
        double now = monotonic_seconds();
        if (job_has_ended(origin->job->status) || now >= self->until || !worth_waiting)
            return WAIT_IS_OVER;
        if (now >= pause_at)
            return WAIT_GOES_ON;
        worth_waiting = request_await_job(origin, version, fmin(self->until, pause_at) - now);
    }
}

static bool check_success(request *self)
{
    const job_record *job = self->job;
    if (job->status == JOB_FAILED)
        return fail_as(&self->problem, job->error_code, "%s", job->error_message);
    if (job->status == JOB_CANCELLED)
        return fail_as(&self->problem, FAIL_CANCELLED, "the job was cancelled");
    return job->status == JOB_SUCCEEDED ||
           fail_as(&self->problem, FAIL_SHUTTING_DOWN,
                   "the server is stopping; the job is kept, and Location names it");
}

/* Whether there is something to send. */
static bool end_wait(const late_reply *self, wait_state state)
{
    stop_waiting(self->origin, request_hung_up(self->origin));
    return state == WAIT_IS_OVER && (!self->needs_success || check_success(self->origin));
}

static void add_filler(late_reply *self, GString *out)
{
    if (self->as_archive)
        archive_add_filler(out);
    else
        g_string_append_c(out, ' ');
    self->fillers++;
}

static stream_step next_of_archive(late_reply *self, GString *out)
{
    ssize_t count = content_read(self->rest, g_string_set_size(out, BLOCK_BYTES)->str, BLOCK_BYTES);
    g_string_truncate(out, MAX(count, 0));
    return count > 0 ? STREAM_MORE : count == 0 ? STREAM_ENDED : STREAM_BROKEN;
}

static stream_step next_bytes(void *context, GString *out)
{
    late_reply *self = context;
    request *origin = self->origin;
    if (self->rest)
        return next_of_archive(self, out);
    if (self->text.state)
        return self->text.next(self->text.state, out);
    wait_state state = self->begun ? wait_a_while(self) : WAIT_GOES_ON;
    if (!self->begun && self->as_archive)
        archive_add_opening(origin, out);
    self->begun = true;
    /* It is too late to say 503, so an outage is waited out. */
    bool in_outage = state == WAIT_FAILED && origin->problem.code == FAIL_DATABASE_UNAVAILABLE &&
                     request_await_job(origin, changes_version(origin->job_id), INFINITY);
    if (state == WAIT_GOES_ON || in_outage)
        add_filler(self, out);
    else if (!end_wait(self, state))
        return STREAM_BROKEN;
    else if (self->as_archive)
        self->rest = archive_rest(origin, self->fillers);
    else
        self->text = job_text(origin);
    return STREAM_MORE;
}

static void free_reply(void *context)
{
    late_reply *self = context;
    content_free(self->rest);
    if (self->text.state)
        self->text.free(self->text.state);
    g_free(self);
}

static bool reply_after_wait(const late_reply *self)
{
    request *origin = self->origin;
    wait_state state = wait_a_while(self);
    if (state != WAIT_GOES_ON)
        return end_wait(self, state) &&
               (self->as_archive ? get_archive(origin) : reply_job(origin, MHD_HTTP_OK));
    stream_source source = {
        .next = next_bytes, .free = free_reply, .state = g_memdup2(self, sizeof *self)};
    if (!reply_stream(origin, MHD_HTTP_OK,
                      self->as_archive ? "application/zip" : "application/json", source))
        return false;
    g_autofree char *offered_as = archive_name(origin);
    if (self->as_archive)
        reply_offer_as(origin, offered_as);
    return true;
}

bool reply_job_within(request *self, double seconds)
{
    return reply_after_wait(&(late_reply){.origin = self, .until = monotonic_seconds() + seconds});
}

bool reply_outcome(request *self)
{
    const char *accept = request_header(self, "Accept");
    bool as_json =
        header_lists(accept, "application/json") && !header_lists(accept, "application/zip");
    self->is_synchronous = true;
    self->api->synchronous++;
    return reply_after_wait(&(late_reply){
        .origin = self, .until = INFINITY, .needs_success = true, .as_archive = !as_json});
}
