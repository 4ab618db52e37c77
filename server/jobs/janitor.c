#include "server/jobs/janitor.h"

#include <glib.h>

#include "server/support/changes.h"
#include "server/support/log.h"
#include "server/support/metrics.h"
#include "server/support/system.h"

#define TOPIC_RESCUE "rescue"
#define ROUND_SECONDS 0.5
#define SLOW_ANSWER_SECONDS 1.0

/* Two threads, so that an outage of the store does not hold up rescues. */
struct janitor {
    service *owner;
    pthread_t rescuer, tidier;
    atomic_bool stopping;
};

static bool rescue(const service *owner, failure *why)
{
    json_auto_t *jobs = queue_rescue(&owner->queue, why);
    const char *code = failure_name(FAIL_WORKER_LOST);
    size_t index;
    const json_t *job;
    json_array_foreach (jobs, index, job) {
        bool failed = job_has_ended(job);
        log_event("warning", failed ? "job_failed" : "job_requeued", "{s:s, s:s}", "job_id",
                  json_text_at(job, "id"), "code", code);
        metrics_record(failed ? METRIC_JOB_FAILURES : METRIC_JOB_RETRIES, code, 1);
        if (failed)
            metrics_record(METRIC_JOBS_FINISHED, "failed", 1);
    }
    return jobs != NULL;
}

static void *keep_rescuing(void *context)
{
    janitor *self = context;
    service *owner = self->owner;
    for (double truce_ends = 0;;) {
        unsigned version = changes_version(TOPIC_RESCUE);
        if (self->stopping)
            return NULL;
        standby_dismiss(owner->standby, ROUND_SECONDS);
        failure why;
        double asked = monotonic_seconds();
        bool is_up = queue_count(&owner->queue, "running", &why) >= 0;
        if (atomic_exchange(&owner->database_is_up, is_up) && !is_up)
            log_failure("database_lost", NULL, &why);
        /* While the database was away nobody could renew a lease, so give live workers time to. */
        double now = monotonic_seconds();
        if (!is_up || now - asked > SLOW_ANSWER_SECONDS)
            truce_ends = now + owner->config->lease_seconds / 2;
        else if (now >= truce_ends && !rescue(owner, &why))
            log_failure("rescue_failed", NULL, &why);
        changes_wait(TOPIC_RESCUE, version, ROUND_SECONDS);
    }
}

static bool remove_files(const service *owner, const json_t *job, int attempt, failure *why)
{
    store_key folder = job_key(json_text_at(job, "id"), attempt, NULL);
    return owner->store->remove(owner->store, folder.text, why);
}

static bool tidy(const service *owner, const json_t *job, failure *why)
{
    bool expired = json_integer_at(job, "expired");
    bool done = true;
    if (expired || !job_is(job, "succeeded"))
        done = remove_files(owner, job, ATTEMPT_ALL, why);
    else
        for (int attempt = ATTEMPT_INPUTS; done && attempt < json_integer_at(job, "attempt");
             attempt++)
            done = remove_files(owner, job, attempt, why);
    return done && queue_tidied(&owner->queue, json_text_at(job, "id"), expired, why);
}

static void *keep_tidying(void *context)
{
    janitor *self = context;
    for (;;) {
        unsigned version = changes_version(TOPIC_TIDY);
        if (self->stopping)
            return NULL;
        failure why;
        json_auto_t *jobs = queue_claim_untidy(&self->owner->queue, &why);
        size_t done = 0;
        while (done < json_array_size(jobs) && !self->stopping &&
               tidy(self->owner, json_array_get(jobs, done), &why))
            done++;
        if (done < json_array_size(jobs) && !self->stopping)
            log_failure("tidy_failed", json_text_at(json_array_get(jobs, done), "id"), &why);
        if (done == 0)
            changes_wait(TOPIC_TIDY, version, ROUND_SECONDS);
    }
}

janitor *janitor_start(service *owner)
{
    janitor *self = g_new0(janitor, 1);
    self->owner = owner;
    start_thread(&self->rescuer, keep_rescuing, self);
    start_thread(&self->tidier, keep_tidying, self);
    return self;
}

void janitor_stop(janitor *self)
{
    self->stopping = true;
    changes_announce(TOPIC_RESCUE);
    changes_announce(TOPIC_TIDY);
    pthread_join(self->rescuer, NULL);
    pthread_join(self->tidier, NULL);
    g_free(self);
}
