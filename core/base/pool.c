#include "core/base/pool.h"

#include "core/base/base.h"

#include <cblas.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>
#ifdef __x86_64__
#include <xmmintrin.h>
#endif

/* Each thread starts on its own run of the tasks, and then helps with the others'. Successive
 * batches over the same data thus mostly find it in the right core's cache. */
typedef struct {
    alignas(64) atomic_size_t taken;
    size_t first, count;
} share;

enum { MAX_SHARES = 16 };

typedef struct {
    sd_task task;
    void *context;
    bool backwards; /* every other batch, to begin with what the last one left in the cache */
    int share_count;
    share shares[MAX_SHARES];
} batch;

struct sd_pool {
    pthread_mutex_t lock;
    pthread_cond_t started, finished;
    batch *current; /* nullptr once the caller has run out of tasks, so late helpers stay out */
    atomic_int generation, busy_helpers; /* changed under the lock, and watched without it */
    int numbered_helpers, helper_count;
    bool stopping, backwards;
    pthread_t helpers[];
};

static void drain(batch *work, int thread)
{
#ifdef __x86_64__
    /* Multiplicative updates decay into denormals, which x86 handles a hundred times slower. */
    enum { FLUSH_DENORMALS = 0x8040 };
    unsigned control = _mm_getcsr();
    _mm_setcsr(control | FLUSH_DENORMALS);
#endif
    for (int i = 0; i < work->share_count; i++) {
        share *tasks = &work->shares[(thread + i) % work->share_count];
        for (size_t n; (n = atomic_fetch_add(&tasks->taken, 1)) < tasks->count;)
            work->task(work->context, tasks->first + (work->backwards ? tasks->count - 1 - n : n),
                       thread);
    }
#ifdef __x86_64__
    _mm_setcsr(control);
#endif
}

/* Waking a thread takes longer than many batches do, so each looks for a while before it sleeps. */
static bool lingers(double since)
{
    const double most_seconds = 3e-4;
    sched_yield();
    return sd_seconds() - since < most_seconds;
}

static void *help(void *argument)
{
    sd_pool *pool = argument;
    pthread_mutex_lock(&pool->lock);
    int thread = ++pool->numbered_helpers;
    while (!pool->stopping) {
        int seen = pool->generation;
        batch *work = pool->current;
        if (work) {
            pool->busy_helpers++;
            pthread_mutex_unlock(&pool->lock);
            drain(work, thread);
            pthread_mutex_lock(&pool->lock);
            if (--pool->busy_helpers == 0)
                pthread_cond_signal(&pool->finished);
        }
        pthread_mutex_unlock(&pool->lock);
        for (double since = sd_seconds(); pool->generation == seen && lingers(since);)
            continue;
        pthread_mutex_lock(&pool->lock);
        while (pool->generation == seen)
            pthread_cond_wait(&pool->started, &pool->lock);
    }
    pthread_mutex_unlock(&pool->lock);
    return nullptr;
}

/* BLAS's own threads would compete with ours and change the order of sums. */
static void keep_blas_on_the_calling_thread()
{
    openblas_set_num_threads(1);
}

sd_pool *sd_pool_create(int threads)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, keep_blas_on_the_calling_thread);
    /* The serial OpenBLAS build gives wrong products when two threads call it at once. */
    int helpers = threads > 1 && openblas_get_parallel() ? threads - 1 : 0;
    sd_pool *pool = calloc(1, sizeof *pool + (size_t)helpers * sizeof(pthread_t));
    if (!pool)
        return nullptr;
    pthread_mutex_init(&pool->lock, nullptr);
    pthread_cond_init(&pool->started, nullptr);
    pthread_cond_init(&pool->finished, nullptr);
    while (pool->helper_count < helpers &&
           pthread_create(&pool->helpers[pool->helper_count], nullptr, help, pool) == 0)
        pool->helper_count++;
    return pool;
}

void sd_pool_destroy(sd_pool *pool)
{
    if (!pool)
        return;
    pthread_mutex_lock(&pool->lock);
    pool->stopping = true;
    pool->generation++;
    pthread_cond_broadcast(&pool->started);
    pthread_mutex_unlock(&pool->lock);
    for (int i = 0; i < pool->helper_count; i++)
        pthread_join(pool->helpers[i], nullptr);
    pthread_cond_destroy(&pool->finished);
    pthread_cond_destroy(&pool->started);
    pthread_mutex_destroy(&pool->lock);
    free(pool);
}

int sd_pool_threads(const sd_pool *pool)
{
    return pool ? pool->helper_count + 1 : 1;
}

void sd_pool_run(sd_pool *pool, size_t count, sd_task task, void *context)
{
    batch work = {.task = task,
                  .context = context,
                  .backwards = pool && (pool->backwards ^= true),
                  .share_count = SD_MIN(sd_pool_threads(pool), MAX_SHARES)};
    for (int i = 0; i < work.share_count; i++) {
        size_t first = count * i / work.share_count;
        work.shares[i] = (share){
            .taken = 0, .first = first, .count = count * (i + 1) / work.share_count - first};
    }
    if (sd_pool_threads(pool) == 1 || count < 2) {
        drain(&work, 0);
        return;
    }
    pthread_mutex_lock(&pool->lock);
    pool->current = &work;
    pool->generation++;
    pthread_cond_broadcast(&pool->started);
    pthread_mutex_unlock(&pool->lock);

    drain(&work, 0);
    for (double since = sd_seconds(); pool->busy_helpers && lingers(since);)
        continue;
    pthread_mutex_lock(&pool->lock);
    pool->current = nullptr;
    while (pool->busy_helpers)
        pthread_cond_wait(&pool->finished, &pool->lock);
    pthread_mutex_unlock(&pool->lock);
}
