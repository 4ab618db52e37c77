#include "server/jobs/janitor.h"

#include <glib.h>

#include "server/jobs/health.h"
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
    g_autoptr(GPtrArray) jobs = queue_rescue(&owner->queue, why);
    const char *code = failure_name(FAIL_WORKER_LOST);
    for (guint i = 0; jobs && i < jobs->len; i++) {
        const job_record *job = jobs->pdata[i];
        bool failed = job->status == JOB_FAILED;
        log_event("warning", failed ? "job_failed" : "job_requeued", "{s:s, s:s}", "job_id",
                  job->id, "code", code);
        metrics_record(failed ? METRIC_JOB_FAILURES : METRIC_JOB_RETRIES, code, 1);
        if (failed)
            metrics_record(METRIC_JOBS_FINISHED, "failed", 1);
    }
    return jobs != nullptr;
}

static void *rescue_loop(void *context)
{
    janitor *self = context;
    service *owner = self->owner;
    for (double resume_at = 0;;) {
        unsigned version = changes_version(TOPIC_RESCUE);
        if (self->stopping)
            return nullptr;
        standby_expire(owner->standby, ROUND_SECONDS);
        failure why;
        double asked = monotonic_seconds();
        bool is_up = health_passes(owner->health, CHECK_DATABASE, &why) &&
                     queue_count(&owner->queue, JOB_RUNNING, &why) >= 0;
        /* While the database was away nobody could renew a lease, so give live workers time to. */
        double now = monotonic_seconds();
        if (!is_up || now - asked > SLOW_ANSWER_SECONDS)
            resume_at = now + owner->config->lease_seconds / 2;
        else if (now >= resume_at && !rescue(owner, &why))
            log_failure("rescue_failed", nullptr, &why);
        holds_renew(owner->holds);
        changes_wait(TOPIC_RESCUE, version, MIN(ROUND_SECONDS, owner->config->lease_seconds / 4));
    }
}

static bool remove_files(const service *owner, const job_record *job, int attempt, failure *why)
{
    store_key folder = job_key(job->id, attempt, nullptr);
    return owner->store->remove(owner->store, folder.text, why);
}

static bool tidy(const service *owner, const job_record *job, failure *why)
{
    bool done = true;
    if (job->expired || job->status != JOB_SUCCEEDED)
        done = remove_files(owner, job, ATTEMPT_ALL, why);
    else
        for (int attempt = ATTEMPT_INPUTS; done && attempt < job->attempt; attempt++)
            done = remove_files(owner, job, attempt, why);
    return done && queue_tidied(&owner->queue, job, why);
}

static void *tidy_loop(void *context)
{
    janitor *self = context;
    for (;;) {
        unsigned version = changes_version(TOPIC_ENDED);
        if (self->stopping)
            return nullptr;
        failure why;
        g_autoptr(GPtrArray) jobs = queue_claim_untidy(&self->owner->queue, &why);
        guint done = 0;
        for (; jobs && done < jobs->len && !self->stopping; done++) {
            const job_record *job = jobs->pdata[done];
            if (!tidy(self->owner, job, &why)) {
                log_failure("tidy_failed", job->id, &why);
                break;
            }
        }
        if (done == 0)
            changes_wait(TOPIC_ENDED, version, ROUND_SECONDS);
    }
}

janitor *janitor_start(service *owner)
{
    janitor *self = g_new0(janitor, 1);
    self->owner = owner;
    start_thread(&self->rescuer, rescue_loop, self);
    start_thread(&self->tidier, tidy_loop, self);
    return self;
}

void janitor_stop(janitor *self)
{
    self->stopping = true;
    changes_announce(TOPIC_RESCUE);
    changes_announce(TOPIC_ENDED);
    pthread_join(self->rescuer, nullptr);
    pthread_join(self->tidier, nullptr);
    g_free(self);
}
