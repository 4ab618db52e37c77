#include "api/request.h"

#include <math.h>
#include <poll.h>

#include "server/support/changes.h"
#include "server/support/system.h"

#define HANG_UP_CHECK_SECONDS 0.2
#define REREAD_SECONDS 2.0 /* in case a notification was lost */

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

bool request_load_job(request *self)
{
    g_autoptr(job_record) job = NULL;
    if (!queue_get(&self->api->jobs->queue, self->job_id, &job, &self->problem))
        return false;
    if (!job || !(self->signed_url || strcmp(job->owner, self->owner.text) == 0))
        return fail_as(&self->problem, FAIL_NOT_FOUND,
                       "no such job; it may have expired or been deleted");
    job_free(self->job);
    self->job = g_steal_pointer(&job);
    return true;
}

bool request_may_wait(request *self)
{
    self->counted_as_waiting = true;
    return ++self->api->waiting <= self->api->config->max_connections / 2 ||
           fail_as(&self->problem, FAIL_TOO_MANY_WAITING,
                   "too many requests are waiting for jobs; poll instead, or try again later");
}

bool request_hung_up(const request *self)
{
    int fd =
        MHD_get_connection_info(self->connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
    return poll(&(struct pollfd){.fd = fd, .events = POLLRDHUP}, 1, 0) > 0;
}

bool request_await_job(const request *self, unsigned version, double seconds)
{
    double until = monotonic_seconds() + fmin(seconds, REREAD_SECONDS);
    while (!self->api->closing && !request_hung_up(self)) {
        double left = until - monotonic_seconds();
        if (left <= 0 || changes_wait(self->job_id, version, fmin(left, HANG_UP_CHECK_SECONDS)))
            return true;
    }
    return false;
}
