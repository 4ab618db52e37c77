#include "server/jobs/attempt.h"

#include <glib.h>
#include <math.h>

#include "server/jobs/health.h"
#include "server/jobs/heartbeat.h"
#include "server/jobs/manifest.h"
#include "server/support/files.h"
#include "server/support/log.h"
#include "server/support/metrics.h"
#include "server/support/system.h"

#define SILENCE_SECONDS 1800.0     /* before a job's process counts as hung */
#define STORE_OUTAGE_SECONDS 300.0 /* to wait for the store before letting go of the job */
#define FIRST_SETBACK_SECONDS 3.0
/* The default limit on running time. */
#define BASE_SECONDS 3600.0
#define SECONDS_PER_AUDIO_SECOND 30.0 /* 32 tracks take about three */

typedef struct {
    const service *owner;
    const job_record *job;
    lease held;
    allowance allowed;
    heartbeat heartbeat;
    char *folder;
    channel process;
    json_t *answer; /* see job_process.h */
    failure cause;
    enum { FAIL, RELEASE, RECORD_CRASH } verdict; /* on a failure */
    release_terms terms;
} attempt;

typedef bool (*transfer)(store *, const char *key, const char *path, const atomic_bool *stop,
                         failure *why);

static bool transfer_with_retries(attempt *self, transfer move, store_key key, const char *path)
{
    double deadline = monotonic_seconds() + STORE_OUTAGE_SECONDS;
    for (int failures = 0;
         !move(self->owner->store, key.text, path, &self->heartbeat.stop, &self->cause);
         failures++) {
        if (self->cause.code != FAIL_STORAGE_UNAVAILABLE || self->heartbeat.stop ||
            monotonic_seconds() > deadline)
            return false;
        sleep_seconds(backoff_seconds(0.1, failures, 2));
    }
    return true;
}

static bool fetch_inputs(attempt *self)
{
    const job_request *request = &self->job->request;
    for (size_t i = 0; i < job_input_count(request); i++) {
        const char *name = job_input_name(request, i);
        g_autofree char *path = g_build_filename(self->folder, name, nullptr);
        if (!transfer_with_retries(self, self->owner->store->fetch,
                                   job_key(self->held.id, ATTEMPT_INPUTS, name), path))
            return self->cause.code == FAIL_NOT_FOUND &&
                   fail_as(&self->cause, FAIL_NOT_FOUND, "the upload is no longer in the store");
    }
    return true;
}

/* Takes `command`. */
static json_t *run_command(attempt *self, json_t *command)
{
    double limit = self->owner->config->max_job_seconds;
    job_call call = {.command = command,
                     .timeout_seconds = SILENCE_SECONDS,
                     .limit_seconds =
                         limit ? limit
                               : BASE_SECONDS + SECONDS_PER_AUDIO_SECOND * self->job->needs.seconds,
                     .stop = &self->heartbeat.stop,
                     .on_report = heartbeat_report,
                     .context = &self->heartbeat};
    json_t *answer = launcher_run(self->owner->launcher, &self->process, &call, &self->cause);
    json_decref(command);
    return answer;
}

static bool open_inputs(attempt *self)
{
    self->process = standby_take(self->owner->standby, self->held.id);
    if (self->process.fd >= 0)
        return true;
    if (!fetch_inputs(self))
        return false;
    json_auto_t *audio =
        run_command(self, job_open_command(self->owner->config, &self->job->request, self->folder));
    return audio != nullptr;
}

static bool separate(attempt *self)
{
    self->answer = run_command(self, job_separate_command(self->folder, self->allowed,
                                                          self->owner->store->syncs_in_place));
    channel_close(&self->process);
    return self->answer != nullptr;
}

static bool store_outputs(attempt *self)
{
    heartbeat_set_stage(&self->heartbeat, "storing", 1);
    const char *name;
    const json_t *file;
    json_object_foreach (json_object_get(self->answer, "files"), name, file) {
        g_autofree char *path = g_build_filename(self->folder, JOB_OUTPUT_FOLDER, name, nullptr);
        const char *key = manifest_key(name, file);
        if (strchr(name, '/') || strchr(key, '/'))
            return fail_as(&self->cause, FAIL_WORKER_CRASHED,
                           "the job's process gave a garbled answer");
        if (!transfer_with_retries(self, self->owner->store->put,
                                   job_key(self->held.id, self->held.attempt, key), path))
            return false;
    }
    return true;
}

static void discard_outputs(const attempt *self)
{
    store_key folder = job_key(self->held.id, self->held.attempt, nullptr);
    failure why;
    if (self->answer && !self->owner->store->remove(self->owner->store, folder.text, &why))
        log_failure("tidy_failed", self->held.id, &why);
}

/* A fault of the surroundings counts against the job only if the replica proves to be well. */
static void judge_fault(attempt *self)
{
    failure sickness;
    if (!health_recheck(self->owner->health, &sickness)) {
        self->verdict = RELEASE;
    } else if (self->cause.code != FAIL_STORAGE_REFUSED &&
               self->job->setbacks + 1 < QUEUE_MAX_SETBACKS) {
        self->verdict = RELEASE;
        self->terms = (release_terms){
            .delay_seconds = backoff_seconds(FIRST_SETBACK_SECONDS, self->job->setbacks, INFINITY),
            .is_setback = true};
    }
}

/* An estimate that was too low is not the caller's fault, so the job gets more while there is. */
static void judge_memory(attempt *self)
{
    double most_mb = self->owner->config->memory_mb;
    json_int_t most = (json_int_t)(most_mb * MEGABYTE);
    self->terms.memory_bytes = MIN(2 * self->allowed.memory_bytes, most);
    if (self->job->needs.memory_bytes < most)
        self->verdict = RELEASE;
    else
        failure_set(&self->cause, FAIL_LIMIT_EXCEEDED,
                    "this job needs more memory than the %.0f MB that the server has for jobs",
                    most_mb);
}

static void judge_failure(attempt *self)
{
    failure cause = self->cause;
    switch (cause.code) {
    case FAIL_SHUTTING_DOWN:
        self->verdict = RELEASE;
        break;
    case FAIL_DISK_FULL:
    case FAIL_IO_ERROR:
    case FAIL_STORAGE_UNAVAILABLE:
    case FAIL_STORAGE_REFUSED:
    case FAIL_LAUNCH_FAILED:
        judge_fault(self);
        break;
    case FAIL_OUT_OF_MEMORY:
        judge_memory(self);
        break;
    case FAIL_NOT_FOUND:
        self->cause.code = FAIL_IO_ERROR;
        break;
    case FAIL_WORKER_CRASHED:
        if (self->job->crashes + 1 < QUEUE_MAX_CRASHES)
            self->verdict = RECORD_CRASH;
        else
            failure_set(&self->cause, cause.code, "given up after %d crashes; the last time, %s",
                        QUEUE_MAX_CRASHES, cause.message);
        break;
    default:
        break;
    }
}

/* Returns as the queue's changes do. */
static int write_outcome(attempt *self, bool succeeded, failure *why)
{
    const job_queue *queue = &self->owner->queue;
    bool has_all_costs = heartbeat_send_costs(&self->heartbeat, why);
    if (succeeded)
        return has_all_costs
                   ? queue_succeed(queue, self->held, json_object_get(self->answer, "result"),
                                   json_object_get(self->answer, "files"), why)
                   : -1;
    if (self->verdict == RELEASE)
        return queue_release(queue, self->held, self->terms, why);
    return self->verdict == RECORD_CRASH ? queue_record_crash(queue, self->held, why)
                                         : queue_fail(queue, self->held, &self->cause, why);
}

static void report_success(const attempt *self)
{
    json_t *result = json_object_get(self->answer, "result");
    double seconds = monotonic_seconds() - self->heartbeat.started;
    log_event("info", "job_succeeded", "{s:s, s:i, s:s?, s:f, s:I}", "job_id", self->held.id,
              "attempt", self->held.attempt, "method", json_text_at(result, "method"), "seconds",
              seconds, "peak_bytes", json_integer_at(self->answer, "peak_bytes"));
    metrics_record(METRIC_JOBS_FINISHED, "succeeded", 1);
    metrics_record(METRIC_JOB_SECONDS, json_text_at(result, "method"), seconds);
    const char *stage;
    const json_t *value;
    json_object_foreach (json_object_get(result, "timings"), stage, value)
        metrics_record(METRIC_STAGE_SECONDS, stage, json_number_value(value));
}

static void report_failure(const attempt *self)
{
    const char *code = failure_name(self->cause.code);
    bool requeued = self->verdict != FAIL;
    log_event("warning", requeued ? "job_requeued" : "job_failed", "{s:s, s:i, s:s, s:o}", "job_id",
              self->held.id, "attempt", self->held.attempt, "code", code, "detail",
              json_from_bytes(self->cause.message));
    metrics_record(requeued ? METRIC_JOB_RETRIES : METRIC_JOB_FAILURES, code, 1);
    if (!requeued)
        metrics_record(METRIC_JOBS_FINISHED, "failed", 1);
}

static void record_outcome(attempt *self, bool succeeded)
{
    failure why;
    int changed;
    for (int failures = 0; (changed = write_outcome(self, succeeded, &why)) < 0; failures++) {
        log_failure("outcome_not_recorded", self->held.id, &why);
        if (*self->heartbeat.shutting_down)
            return; /* the write may have landed after all, so the stems stay */
        sleep_seconds(backoff_seconds(0.25, failures, 2));
    }
    if (!changed) {
        log_event("info", "job_abandoned", "{s:s, s:i}", "job_id", self->held.id, "attempt",
                  self->held.attempt);
        if (succeeded)
            discard_outputs(self);
    } else if (succeeded) {
        report_success(self);
    } else {
        report_failure(self);
    }
}

void attempt_run(const service *owner, const job_record *job, allowance allowed,
                 const atomic_bool *shutting_down)
{
    lease held = {.id = job->id, .attempt = job->attempt};
    attempt self = {.owner = owner,
                    .job = job,
                    .held = held,
                    .allowed = allowed,
                    .heartbeat = {.owner = owner, .held = held, .shutting_down = shutting_down}};
    log_event("info", "job_started", "{s:s, s:i, s:i, s:I}", "job_id", held.id, "attempt",
              held.attempt, "threads", allowed.threads, "memory_bytes", allowed.memory_bytes);
    if (held.attempt == 1)
        metrics_record(METRIC_QUEUE_SECONDS, nullptr,
                       (double)(job->started_ms - job->created_ms) / 1000);
    heartbeat_start(&self.heartbeat);
    bool succeeded = service_check_memory(owner, job->needs.memory_bytes, &self.cause) &&
                     (self.folder = service_scratch_folder(owner, &self.cause)) &&
                     open_inputs(&self) && separate(&self) && store_outputs(&self);
    /* Free the space first: recording the outcome may need it. */
    if (self.folder)
        remove_tree(self.folder);
    if (!succeeded) {
        if (self.heartbeat.stop) /* report why, and not the error that stopping caused */
            self.cause = self.heartbeat.stop_reason;
        discard_outputs(&self);
        judge_failure(&self);
    }
    heartbeat_finish(&self.heartbeat);
    record_outcome(&self, succeeded);
    heartbeat_clear(&self.heartbeat);
    json_decref(self.answer);
    g_free(self.folder);
}
