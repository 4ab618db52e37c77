#include "server/jobs/workers.h"

#include <float.h>
#include <glib.h>
#include <math.h>

#include "server/jobs/attempt.h"
#include "server/jobs/health.h"
#include "server/support/changes.h"
#include "server/support/files.h"
#include "server/support/system.h"

#define LONG_RECORDING_SECONDS 60.0
#define SHORT_JOB_RATIO 0.1

typedef struct {
    workers *pool;
    pthread_t thread;
    bool busy;
    resources used;
    int threads;
    token passed; /* the waiting job that it went ahead of, if any */
} worker;

struct workers {
    service *owner;
    int count; /* includes the extra worker for short jobs */
    pthread_mutex_t claiming;
    atomic_int busy;
    atomic_bool stopping;
    worker members[];
};

static const resources anything = {
    .seconds = DBL_MAX, .memory_bytes = INT64_MAX, .disk_bytes = INT64_MAX};

/* What the running jobs leave, not counting those that went ahead of the job `unless_passed`, which
 * may be nullptr. Its `seconds` are those of the shortest of them. */
static resources remaining_room(const workers *self, const char *unless_passed)
{
    const service *owner = self->owner;
    resources room = {.seconds = DBL_MAX,
                      .memory_bytes = (json_int_t)(owner->config->memory_mb * MEGABYTE),
                      .disk_bytes = service_spare_disk(owner)};
    bool idle = true;
    for (const worker *other = self->members; other < self->members + self->count; other++)
        if (other->busy && g_strcmp0(other->passed.text, unless_passed) != 0) {
            idle = false;
            room.memory_bytes -= other->used.memory_bytes;
            room.disk_bytes -= other->used.disk_bytes;
            room.seconds = fmin(room.seconds, other->used.seconds);
        }
    /* An idle server tries a job that seems too large, so that it fails and does not wait; unless
     * another replica has far more room for it. */
    if (idle)
        room.memory_bytes = INT64_MAX;
    if (idle && health_disk_elsewhere(owner->health) / 2 <= room.disk_bytes)
        room.disk_bytes = INT64_MAX;
    return room;
}

static bool fits(const job_record *job, resources room)
{
    return job->needs.memory_bytes <= room.memory_bytes && job->needs.disk_bytes <= room.disk_bytes;
}

static job_record *choose_job(worker *self)
{
    const workers *pool = self->pool;
    const job_queue *queue = &pool->owner->queue;
    resources room = remaining_room(pool, nullptr);
    bool has_worker = pool->busy < pool->owner->config->workers;
    bool all_long = room.seconds >= LONG_RECORDING_SECONDS;
    failure why; /* the health checks report a database that is down */
    g_autoptr(job_record) first =
        has_worker || all_long ? queue_next(queue, anything, &why) : nullptr;
    self->passed = (token){};
    if (!first || (has_worker && fits(first, room)))
        return g_steal_pointer(&first);
    /* Backfilling: jobs pass it only until those that it first had to wait for have ended. */
    bool waits_anyway = has_worker && !fits(first, remaining_room(pool, first->id));
    if (!waits_anyway && !all_long)
        return nullptr;
    g_strlcpy(self->passed.text, first->id, sizeof self->passed.text);
    room.seconds = waits_anyway ? DBL_MAX : room.seconds * SHORT_JOB_RATIO;
    return queue_next(queue, room, &why);
}

/* Shares out the threads, and the memory that they take, among the jobs that are running or about
 * to. `job` is not yet counted as either. */
static int threads_for_job(const workers *self, const job_record *job)
{
    const settings *config = self->owner->config;
    failure why;
    json_int_t waiting = queue_count(&self->owner->queue, JOB_QUEUED, &why);
    int jobs = (int)MIN(self->busy + 1 + MAX(waiting, 0), config->workers);
    json_int_t memory_bytes = MIN(remaining_room(self, nullptr).memory_bytes,
                                  (json_int_t)(config->memory_mb * MEGABYTE / jobs));
    memory_bytes = (memory_bytes + job->needs.memory_bytes) / 2; /* the rest is for later jobs */
    int threads = MAX(1, config->threads / jobs);
    while (threads > 1 && job_memory_bytes(&job->needs, threads) > memory_bytes)
        threads--;
    return threads;
}

static job_record *claim_chosen(worker *self)
{
    const service *owner = self->pool->owner;
    for (failure why = {}; !*why.message;) { /* again if another replica was quicker */
        if (owner->draining || service_spare_disk(owner) < 0 ||
            !health_is_good(owner->health, &why))
            break;
        g_autoptr(job_record) chosen = choose_job(self);
        job_record *job = chosen ? queue_claim(&owner->queue, chosen->id, &why) : nullptr;
        if (job || !chosen)
            return job;
    }
    return nullptr;
}

static job_record *claim(worker *self)
{
    workers *pool = self->pool;
    pthread_mutex_lock(&pool->claiming);
    job_record *job = claim_chosen(self);
    if (job) {
        self->threads = threads_for_job(pool, job);
        self->used = job->needs;
        self->used.memory_bytes = job_memory_bytes(&job->needs, self->threads);
        self->busy = true;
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

static void *work(void *context)
{
    worker *self = context;
    workers *pool = self->pool;
    for (;;) {
        unsigned version = changes_version(TOPIC_WORK);
        if (pool->stopping)
            return nullptr;
        g_autoptr(job_record) job = claim(self);
        if (job) {
            allowance allowed = {.threads = self->threads, .memory_bytes = self->used.memory_bytes};
            attempt_run(pool->owner, job, allowed, &pool->stopping);
            become_idle(self);
        } else {
            changes_wait(TOPIC_WORK, version, sql_poll_seconds(pool->owner->queue.db));
        }
    }
}

workers *workers_start(service *owner)
{
    int count = owner->config->workers ? owner->config->workers + 1 : 0;
    workers *self = g_malloc0(sizeof *self + count * sizeof(worker));
    self->owner = owner;
    self->count = count;
    pthread_mutex_init(&self->claiming, nullptr);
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

bool workers_are_idle(workers *self)
{
    if (pthread_mutex_trylock(&self->claiming) != 0)
        return false;
    bool idle = self->busy == 0;
    pthread_mutex_unlock(&self->claiming);
    return idle;
}

void workers_stop(workers *self)
{
    self->stopping = true;
    changes_announce(TOPIC_WORK);
    for (int i = 0; i < self->count; i++)
        pthread_join(self->members[i].thread, nullptr);
    g_free(self);
}
