/* Creating, reading and stopping jobs. */
#include <math.h>

#include "api/content.h"
#include "api/job_text.h"
#include "api/job_view.h"
#include "api/reply.h"
#include "api/routes.h"
#include "api/upload.h"
#include "api/waiting.h"
#include "server/jobs/health.h"

enum { MAX_WAIT_SECONDS = 3600, DEFAULT_PAGE = 50, MAX_PAGE = 1000 };

static const job_queue *queue_of(const request *self)
{
    return &self->api->jobs->queue;
}

static void add_job_headers(request *self, bool repeated)
{
    reply_header(self, "Location", "%s/v1/jobs/%s", self->api->public_url, self->job_id);
    if (repeated)
        reply_header(self, "Idempotent-Replayed", "true");
}

bool create_job(request *self)
{
    bool repeated;
    if (!upload_submit(self, &repeated) || !reply_job(self, MHD_HTTP_ACCEPTED))
        return false;
    add_job_headers(self, repeated);
    return true;
}

bool separate_and_wait(request *self)
{
    bool repeated;
    if (!request_may_wait(self) || !upload_submit(self, &repeated) ||
        !(reply_outcome(self) || reply_problem(self)))
        return false;
    add_job_headers(self, repeated);
    return true;
}

/* Only this reply says so. If the loss were recorded, a replica with the wrong --storage would have
 * good results erased. */
static void notice_lost_result(request *self)
{
    const service *jobs = self->api->jobs;
    job_record *job = self->job;
    failure why;
    if (job->file_count == 0 || !health_passes(jobs->health, CHECK_STORE, &why))
        return;
    store_key key = job_key(job->id, job->attempt, job->files[0].key);
    if (store_has(jobs->store, key.text, &why) || why.code != FAIL_NOT_FOUND)
        return;
    job->status = JOB_FAILED;
    job->error_code = FAIL_RESULT_LOST;
    job->error_message = RESULT_LOST_MESSAGE;
}

bool get_job(request *self)
{
    double seconds = 0;
    if (!request_query_number(self, "wait", 0, MAX_WAIT_SECONDS, &seconds))
        return false;
    if (seconds > 0 && !job_has_ended(self->job->status))
        return request_may_wait(self) && reply_job_within(self, seconds);
    notice_lost_result(self);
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
        json_array_append_new(jobs, job_for_caller(self, found->pdata[i]));
    const job_record *last = found->len > page ? found->pdata[page - 1] : nullptr;
    return reply_json(
        self, MHD_HTTP_OK,
        json_pack("{s:o, s:s?}", "jobs", jobs, "next_cursor", last ? last->id : nullptr));
}

bool cancel_job(request *self)
{
    return request_cancel_job(self) && reply_job(self, MHD_HTTP_OK);
}

bool delete_job(request *self)
{
    if (!queue_delete(queue_of(self), self->job_id, &self->problem))
        return false;
    /* So that the files are gone by the reply. If this fails, the janitor tries until it works. */
    store *files = self->api->jobs->store;
    store_key folder = job_key(self->job_id, ATTEMPT_ALL, nullptr);
    files->remove(files, folder.text, &self->problem);
    return reply_empty(self, MHD_HTTP_NO_CONTENT);
}

bool get_costs(request *self)
{
    return reply_stream(self, MHD_HTTP_OK, "application/json", cost_log_text(self));
}
