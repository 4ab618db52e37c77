#include "server/jobs/heartbeat.h"

#include <glib.h>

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
    json_array_append_new(self->unsent_costs, json_deep_copy(json_object_get(report, "cost")));
    pthread_mutex_unlock(&self->mutex);
}

static void send_costs(heartbeat *self)
{
    pthread_mutex_lock(&self->mutex);
    json_auto_t *batch = self->unsent_costs;
    self->unsent_costs = json_array();
    pthread_mutex_unlock(&self->mutex);
    json_int_t total = self->sent_costs + (json_int_t)json_array_size(batch);
    failure why;
    if (total == self->sent_costs ||
        queue_add_costs(&self->owner->queue, self->held, batch, total, &why)) {
        self->sent_costs = total;
        return;
    }
    pthread_mutex_lock(&self->mutex);
    json_array_extend(batch, self->unsent_costs);
    json_decref(self->unsent_costs);
    self->unsent_costs = json_incref(batch);
    pthread_mutex_unlock(&self->mutex);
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

static void *beat(void *context)
{
    heartbeat *self = context;
    for (;;) {
        unsigned version = changes_version(self->topic.text);
        if (!self->finished)
            changes_wait(self->topic.text, version, BEAT_SECONDS);
        bool last = self->finished;
        send_costs(self);
        if (last)
            return NULL;
        if (service_spare_disk(self->owner) < 0)
            self->disk_is_full = true;
        if (self->disk_is_full || *self->shutting_down || !still_held(self))
            self->stop = true;
    }
}

void heartbeat_start(heartbeat *self)
{
    pthread_mutex_init(&self->mutex, NULL);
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
    pthread_join(self->thread, NULL);
    pthread_mutex_destroy(&self->mutex);
    json_decref(self->unsent_costs);
}
