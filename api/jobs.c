/* Creating, reading and stopping jobs. */
#include <math.h>

#include "api/headers.h"
#include "api/job_view.h"
#include "api/reply.h"
#include "api/routes.h"
#include "api/upload.h"
#include "server/support/changes.h"
#include "server/support/log.h"
#include "server/support/metrics.h"
#include "server/support/system.h"

enum { MAX_WAIT_SECONDS = 3600, DEFAULT_PAGE = 50, MAX_PAGE = 1000 };

static const job_queue *queue_of(const request *self)
{
    return &self->api->jobs->queue;
}

static bool reply_job(request *self, unsigned status)
{
    return reply_json(self, status, job_to_json(self->api, self->job));
}

static void add_job_headers(request *self, bool repeated)
{
    reply_header(self, "Location", "/v1/jobs/%s", self->job_id);
    if (repeated)
        reply_header(self, "Idempotent-Replayed", "true");
}

/* Leaves self->job up to date. It may not have ended. */
static bool wait_for_end(request *self, double seconds)
{
    double until = monotonic_seconds() + seconds;
    for (bool worth_waiting = true;;) {
        unsigned version = changes_version(self->job_id);
        if (!request_load_job(self))
            return false;
        double left = until - monotonic_seconds();
        if (job_has_ended(self->job->status) || left <= 0 || !worth_waiting)
            return true;
        worth_waiting = request_await_job(self, version, left);
    }
}

static bool cancel(request *self)
{
    int changed = queue_cancel(queue_of(self), self->job_id, &self->problem);
    if (changed > 0) {
        log_event("info", "job_cancelled", "{s:s, s:s}", "job_id", self->job_id, "request_id",
                  self->id);
        metrics_record(METRIC_JOBS_FINISHED, "cancelled", 1);
    }
    return changed >= 0;
}

bool create_job(request *self)
{
    bool repeated;
    if (!upload_submit(self, &repeated) || !reply_job(self, MHD_HTTP_ACCEPTED))
        return false;
    add_job_headers(self, repeated);
    return true;
}

static bool reply_outcome(request *self)
{
    const job_record *job = self->job;
    const char *accept = request_header(self, "Accept");
    if (job->status == JOB_FAILED)
        return fail_as(&self->problem, job->error_code, "%s", job->error_message);
    if (job->status == JOB_CANCELLED)
        return fail_as(&self->problem, FAIL_CANCELLED, "the job was cancelled");
    if (job->status != JOB_SUCCEEDED)
        return fail_as(&self->problem, FAIL_SHUTTING_DOWN,
                       "the server is stopping; the job is kept, and Location names it");
    if (header_lists(accept, "application/json") && !header_lists(accept, "application/zip"))
        return reply_job(self, MHD_HTTP_OK);
    return get_archive(self);
}

bool separate_and_wait(request *self)
{
    bool repeated;
    if (!request_may_wait(self) || !upload_submit(self, &repeated))
        return false;
    self->api->synchronous++;
    bool current = wait_for_end(self, INFINITY);
    self->api->synchronous--;
    /* An Idempotency-Key says that the caller means to come back for the job. */
    if (request_hung_up(self) && !request_header(self, "Idempotency-Key"))
        current = cancel(self) && request_load_job(self);
    if (!(current && reply_outcome(self)) && !reply_problem(self))
        return false;
    add_job_headers(self, repeated);
    return true;
}

bool get_job(request *self)
{
    double seconds = 0;
    if (!request_query_number(self, "wait", 0, MAX_WAIT_SECONDS, &seconds))
        return false;
    if (seconds > 0 && !job_has_ended(self->job->status) &&
        !(request_may_wait(self) && wait_for_end(self, seconds)))
        return false;
    return reply_job(self, MHD_HTTP_OK);
}

static bool check_filters(request *self, const char *status, const char *cursor, double limit)
{
    if (status && job_status_named(status) < JOB_QUEUED)
        return fail_as(&self->problem, FAIL_INVALID_OPTION,
                       "status must be queued, running, succeeded, failed or cancelled");
    if (cursor &&
        (strlen(cursor) != sizeof self->job_id - 1 || cursor[strspn(cursor, "0123456789abcdef")]))
        return fail_as(&self->problem, FAIL_INVALID_OPTION, "cursor must be a page's next_cursor");
    return limit == floor(limit) ||
           fail_as(&self->problem, FAIL_INVALID_OPTION, "limit must be whole");
}

bool list_jobs(request *self)
{
    const char *status = request_query(self, "status"), *cursor = request_query(self, "cursor");
    double limit = DEFAULT_PAGE;
    if (!request_query_number(self, "limit", 1, MAX_PAGE, &limit) ||
        !check_filters(self, status, cursor, limit))
        return false;
    size_t page = (size_t)limit;
    g_autoptr(GPtrArray) found =
        queue_list(queue_of(self), self->owner.text, job_status_named(status), cursor,
                   (int)page + 1, &self->problem);
    if (!found)
        return false;
    json_t *jobs = json_array();
    for (size_t i = 0; i < MIN(page, found->len); i++)
        json_array_append_new(jobs, job_to_json(self->api, found->pdata[i]));
    const job_record *last = found->len > page ? found->pdata[page - 1] : NULL;
    return reply_json(
        self, MHD_HTTP_OK,
        json_pack("{s:o, s:s?}", "jobs", jobs, "next_cursor", last ? last->id : NULL));
}

bool cancel_job(request *self)
{
    return cancel(self) && request_load_job(self) && reply_job(self, MHD_HTTP_OK);
}

bool delete_job(request *self)
{
    if (!queue_delete(queue_of(self), self->job_id, &self->problem))
        return false;
    /* So that the files are gone by the reply. If this fails, the janitor tries until it works. */
    store *files = self->api->jobs->store;
    store_key folder = job_key(self->job_id, ATTEMPT_ALL, NULL);
    files->remove(files, folder.text, &self->problem);
    return reply_empty(self, MHD_HTTP_NO_CONTENT);
}

bool get_costs(request *self)
{
    json_t *costs =
        self->job->status == JOB_SUCCEEDED
            ? json_incref(self->job->costs)
            : queue_read_costs(queue_of(self), self->job_id, self->job->attempt, 0, &self->problem);
    return costs && reply_json(self, MHD_HTTP_OK, json_pack("{s:o}", "costs", costs));
}
