#include "server/jobs/workers.h"

#include <float.h>
#include <glib.h>
#include <math.h>

#include "server/jobs/attempt.h"
#include "server/support/changes.h"
#include "server/support/files.h"
#include "server/support/system.h"

#define POLL_SECONDS 1.0
#define LONG_RECORDING_SECONDS 60.0
#define SHORT_JOB_RATIO 0.1

typedef struct {
    workers *pool;
    pthread_t thread;
    bool busy;
    resources used;
} worker;

struct workers {
    service *owner;
    int count; /* includes the extra worker for short jobs */
    pthread_mutex_t claiming;
    atomic_int busy;
    atomic_bool stopping;
    worker members[];
};

/* What the running jobs leave; its `seconds` are those of the shortest of them. */
static resources remaining_room(const workers *self)
{
    /* An idle server takes anything, so that a job too large for it fails and does not wait. */
    if (self->busy == 0)
        return (resources){.memory_bytes = INT64_MAX, .disk_bytes = INT64_MAX};
    resources room = {.seconds = DBL_MAX,
                      .memory_bytes = (json_int_t)(self->owner->config->memory_mb * MEGABYTE),
                      .disk_bytes = service_spare_disk(self->owner)};
    for (const worker *other = self->members; other < self->members + self->count; other++)
        if (other->busy) {
            room.memory_bytes -= other->used.memory_bytes;
            room.disk_bytes -= other->used.disk_bytes;
            room.seconds = fmin(room.seconds, other->used.seconds);
        }
    return room;
}

static job_record *claim_what_fits(const workers *self)
{
    const job_queue *queue = &self->owner->queue;
    resources room = remaining_room(self);
    double shortest_running = room.seconds;
    failure why; /* the janitor reports a database that is down */
    room.seconds = DBL_MAX;
    job_record *next =
        self->busy < self->owner->config->workers ? queue_claim(queue, room, &why) : NULL;
    if (next || shortest_running < LONG_RECORDING_SECONDS)
        return next;
    room.seconds = shortest_running * SHORT_JOB_RATIO;
    return queue_claim(queue, room, &why);
}

static job_record *claim(worker *self)
{
    workers *pool = self->pool;
    pthread_mutex_lock(&pool->claiming);
    job_record *job = pool->owner->draining ? NULL : claim_what_fits(pool);
    if (job) {
        self->busy = true;
        self->used = job->needs;
        pool->busy++;
    }
    pthread_mutex_unlock(&pool->claiming);
    return job;
}

static void become_idle(worker *self)
{
    pthread_mutex_lock(&self->pool->claiming);
    self->busy = false;
    self->pool->busy--;
    pthread_mutex_unlock(&self->pool->claiming);
    changes_announce(TOPIC_WORK); /* the room that it frees may fit several jobs */
}

/* The threads, shared among the jobs that are running or about to. */
static int threads_for_job(const workers *self)
{
    failure why;
    json_int_t waiting = queue_count(&self->owner->queue, JOB_QUEUED, &why);
    int jobs = (int)MIN(self->busy + MAX(waiting, 0), self->owner->config->workers);
    return MAX(1, self->owner->config->threads / jobs);
}

static void *work(void *context)
{
    worker *self = context;
    workers *pool = self->pool;
    for (;;) {
        unsigned version = changes_version(TOPIC_WORK);
        if (pool->stopping)
            return NULL;
        g_autoptr(job_record) job = claim(self);
        if (job) {
            attempt_run(pool->owner, job, threads_for_job(pool), &pool->stopping);
            become_idle(self);
        } else {
            changes_wait(TOPIC_WORK, version, POLL_SECONDS);
        }
    }
}

workers *workers_start(service *owner)
{
    int count = owner->config->workers ? owner->config->workers + 1 : 0;
    workers *self = g_malloc0(sizeof *self + count * sizeof(worker));
    self->owner = owner;
    self->count = count;
    pthread_mutex_init(&self->claiming, NULL);
    for (int i = 0; i < count; i++) {
        self->members[i].pool = self;
        start_thread(&self->members[i].thread, work, &self->members[i]);
    }
    return self;
}

int workers_busy(const workers *self)
{
    return self->busy;
}

void workers_stop(workers *self)
{
    self->stopping = true;
    changes_announce(TOPIC_WORK);
    for (int i = 0; i < self->count; i++)
        pthread_join(self->members[i].thread, NULL);
    g_free(self);
}
