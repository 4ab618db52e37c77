#include "server/jobs/holds.h"

#include <pthread.h>

enum { CLOCK_SKEW_MS = 300000 }; /* between this machine and the database, at worst */

struct holds {
    const job_queue *queue;
    pthread_mutex_t mutex; /* guards the rest */
    json_t *readers;       /* {id: count} */
    json_t *due_ms;        /* {id: when to write the hold next} */
};

holds *holds_new(const job_queue *queue)
{
    holds *self = g_new(holds, 1);
    *self = (holds){.queue = queue,
                    .mutex = PTHREAD_MUTEX_INITIALIZER,
                    .readers = json_object(),
                    .due_ms = json_object()};
    return self;
}

void holds_free(holds *self)
{
    json_decref(self->readers);
    json_decref(self->due_ms);
    g_free(self);
}

static void renew(holds *self, const char *id)
{
    json_int_t now_ms = g_get_real_time() / 1000;
    pthread_mutex_lock(&self->mutex);
    json_t *due_ms = json_object_get(self->due_ms, id);
    bool is_due = due_ms && json_integer_value(due_ms) <= now_ms;
    if (is_due)
        json_integer_set(due_ms, now_ms + self->queue->lease_ms / 3);
    pthread_mutex_unlock(&self->mutex);
    failure why; /* without the database nothing is erased either */
    if (is_due)
        queue_hold(self->queue, id, &why);
}

void holds_take(holds *self, const job_record *job)
{
    /* Nothing is written until the job is about to expire, so most downloads write nothing. */
    pthread_mutex_lock(&self->mutex);
    if (json_count(self->readers, job->id, 1) == 1)
        json_object_set_new(self->due_ms, job->id, json_integer(job->expires_ms - CLOCK_SKEW_MS));
    pthread_mutex_unlock(&self->mutex);
    renew(self, job->id);
}

void holds_drop(holds *self, const char *id)
{
    pthread_mutex_lock(&self->mutex);
    if (json_count(self->readers, id, -1) == 0)
        json_object_del(self->due_ms, id);
    pthread_mutex_unlock(&self->mutex);
}

void holds_renew(holds *self)
{
    pthread_mutex_lock(&self->mutex);
    json_auto_t *held = json_deep_copy(self->readers);
    pthread_mutex_unlock(&self->mutex);
    const char *id;
    const json_t *count;
    json_object_foreach (held, id, count)
        renew(self, id);
}
