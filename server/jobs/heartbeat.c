#include "server/jobs/heartbeat.h"

#include <glib.h>

#include "server/jobs/cost_log.h"
#include "server/jobs/health.h"
#include "server/support/changes.h"
#include "server/support/system.h"

/* Also how soon a cancel is noticed. */
#define BEAT_SECONDS 0.25

void heartbeat_set_stage(heartbeat *self, const char *stage, double fraction)
{
    pthread_mutex_lock(&self->mutex);
    g_strlcpy(self->stage, stage, sizeof self->stage);
    self->fraction = fraction;
    pthread_mutex_unlock(&self->mutex);
}

void heartbeat_report(void *context, json_t *report)
{
    heartbeat *self = context;
    if (json_text_at(report, "stage"))
        heartbeat_set_stage(self, json_text_at(report, "stage"),
                            json_number_at(report, "fraction"));
    if (!json_object_get(report, "cost"))
        return;
    pthread_mutex_lock(&self->mutex);
    json_t *batch = json_array_get(self->unsent_costs, json_array_size(self->unsent_costs) - 1);
    if (!batch || json_array_size(batch) >= COST_BATCH)
        json_array_append_new(self->unsent_costs, batch = json_array());
    json_array_append_new(batch, json_deep_copy(json_object_get(report, "cost")));
    pthread_mutex_unlock(&self->mutex);
}

bool heartbeat_send_costs(heartbeat *self, failure *why)
{
    pthread_mutex_lock(&self->mutex);
    json_auto_t *batches = self->unsent_costs;
    self->unsent_costs = json_array();
    pthread_mutex_unlock(&self->mutex);
    for (json_t *batch; (batch = json_array_get(batches, 0)); json_array_remove(batches, 0)) {
        json_int_t total = self->sent_costs + (json_int_t)json_array_size(batch);
        if (!cost_log_add(&self->owner->queue, self->held, batch, total, why))
            break;
        self->sent_costs = total;
    }
    if (json_array_size(batches) == 0)
        return true;
    pthread_mutex_lock(&self->mutex);
    json_array_extend(batches, self->unsent_costs);
    json_decref(self->unsent_costs);
    self->unsent_costs = json_incref(batches);
    pthread_mutex_unlock(&self->mutex);
    return false;
}

/* Without the database the job runs on: if another worker takes it over, the attempt number keeps
 * this one from doing harm. */
static bool still_held(heartbeat *self)
{
    char stage[sizeof self->stage];
    pthread_mutex_lock(&self->mutex);
    g_strlcpy(stage, self->stage, sizeof stage);
    double fraction = self->fraction;
    pthread_mutex_unlock(&self->mutex);
    failure why;
    return queue_renew(&self->owner->queue, self->held, stage, fraction,
                       seconds_left(monotonic_seconds() - self->started, fraction), &why) != 0;
}

static bool may_go_on(heartbeat *self, failure *why)
{
    bool held = still_held(self);
    if (service_spare_disk(self->owner) < 0)
        return fail_as(why, FAIL_DISK_FULL, "the server's disk filled up");
    if (health_needs_relief(self->owner->health))
        return fail_as(why, FAIL_STORAGE_UNAVAILABLE, "the server's disk or store has failed");
    return (held && !*self->shutting_down) ||
           fail_as(why, FAIL_SHUTTING_DOWN, "the server is shutting down");
}

static void *beat(void *context)
{
    heartbeat *self = context;
    for (;;) {
        unsigned version = changes_version(self->topic.text);
        if (!self->finished)
            changes_wait(self->topic.text, version, BEAT_SECONDS);
        if (self->finished)
            return nullptr;
        failure why;
        heartbeat_send_costs(self, &why);
        if (!may_go_on(self, &why) && !self->stop) {
            self->stop_reason = why;
            self->stop = true;
        }
    }
}

void heartbeat_start(heartbeat *self)
{
    pthread_mutex_init(&self->mutex, nullptr);
    self->topic = token_random();
    self->started = monotonic_seconds();
    self->unsent_costs = json_array();
    heartbeat_set_stage(self, "starting", 0);
    start_thread(&self->thread, beat, self);
}

void heartbeat_finish(heartbeat *self)
{
    self->finished = true;
    changes_announce(self->topic.text);
    pthread_join(self->thread, nullptr);
}

void heartbeat_clear(heartbeat *self)
{
    pthread_mutex_destroy(&self->mutex);
    json_decref(self->unsent_costs);
}
