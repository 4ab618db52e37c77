#include "api/request.h"

#include <math.h>
#include <poll.h>

#include "server/support/changes.h"
#include "server/support/log.h"
#include "server/support/metrics.h"
#include "server/support/system.h"

#define HANG_UP_CHECK_SECONDS 0.2

const char *request_header(const request *self, const char *name)
{
    return MHD_lookup_connection_value(self->connection, MHD_HEADER_KIND, name);
}

const char *request_query(const request *self, const char *name)
{
    return MHD_lookup_connection_value(self->connection, MHD_GET_ARGUMENT_KIND, name);
}

bool request_query_number(request *self, const char *name, double min, double max, double *value)
{
    const char *text = request_query(self, name);
    if (!text)
        return true;
    char *end;
    *value = strtod(text, &end);
    return (end != text && !*end && *value >= min && *value <= max) ||
           fail_as(&self->problem, FAIL_INVALID_OPTION, "%s must be a number from %g to %g", name,
                   min, max);
}

void request_set_phase(const request *self, client_phase phase)
{
    MHD_set_connection_option(self->connection, MHD_CONNECTION_OPTION_TIMEOUT,
                              (unsigned)client_enter(self->client, phase));
}

bool request_load_job(request *self)
{
    g_autoptr(job_record) job = nullptr;
    if (!queue_get(&self->api->jobs->queue, self->job_id, &job, &self->problem))
        return false;
    if (!job || !(self->signed_until || strcmp(job->owner, self->owner.text) == 0))
        return fail_as(&self->problem, FAIL_NOT_FOUND,
                       "no such job; it may have expired or been deleted");
    g_strlcpy(self->owner.text, job->owner, sizeof self->owner.text);
    job_free(self->job);
    self->job = g_steal_pointer(&job);
    return true;
}

bool request_cancel_job(request *self)
{
    int changed = queue_cancel(&self->api->jobs->queue, self->job_id, &self->problem);
    if (changed > 0) {
        log_event("info", "job_cancelled", "{s:s, s:s}", "job_id", self->job_id, "request_id",
                  self->id);
        metrics_record(METRIC_JOBS_FINISHED, "cancelled", 1);
    }
    return changed >= 0 && request_load_job(self);
}

bool request_take_share(request *self)
{
    /* A lone owner has nobody to leave room for, and its slowest connections make way anyhow. */
    if (self->has_share || !*self->owner.text || self->api->jobs->queue.owner_count == 1)
        return true;
    self->has_share = shares_take(self->api->requests, self->owner.text);
    return self->has_share || fail_as(&self->problem, FAIL_TOO_MANY_REQUESTS,
                                      "this key has used up its share of the connections");
}

bool request_may_wait(request *self)
{
    self->may_wait = self->may_wait || shares_take(self->api->waits, self->owner.text);
    return self->may_wait ||
           fail_as(&self->problem, FAIL_TOO_MANY_WAITING,
                   "too many requests are waiting for jobs; poll instead, or try again later");
}

void request_hold_job(request *self)
{
    if (!self->holds_job && job_has_ended(self->job->status)) {
        holds_take(self->api->jobs->holds, self->job);
        self->holds_job = true;
    }
}

void request_release(request *self)
{
    if (self->has_share)
        shares_give_back(self->api->requests, self->owner.text);
    if (self->may_wait)
        shares_give_back(self->api->waits, self->owner.text);
    if (self->holds_job)
        holds_drop(self->api->jobs->holds, self->job_id);
}

bool request_hung_up(const request *self)
{
    int fd = client_socket(self->client);
    return poll(&(struct pollfd){.fd = fd, .events = POLLRDHUP}, 1, 0) > 0;
}

bool request_await_job(const request *self, unsigned version, double seconds)
{
    double until = monotonic_seconds() + fmin(seconds, sql_poll_seconds(self->api->jobs->queue.db));
    while (!self->api->closing && !request_hung_up(self)) {
        double left = until - monotonic_seconds();
        if (left <= 0 || changes_wait(self->job_id, version, fmin(left, HANG_UP_CHECK_SECONDS)))
            return true;
    }
    return false;
}
