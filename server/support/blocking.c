#include "server/support/blocking.h"

#include <glib.h>

#include "server/support/system.h"

#define STOP_CHECK_SECONDS 0.1

enum { MAX_ABANDONED = 64 }; /* past which a call fails at once, rather than lose another thread */

static atomic_int abandoned_count;

typedef struct {
    blocking_work work;
    void *data;
    atomic_bool stop;
    pthread_mutex_t mutex; /* guards the rest */
    pthread_cond_t ended;
    bool done, abandoned;
} call;

static void *run_work(void *context)
{
    call *self = context;
    self->work(self->data, &self->stop);
    pthread_mutex_lock(&self->mutex);
    self->done = true;
    bool abandoned = self->abandoned;
    pthread_cond_signal(&self->ended);
    pthread_mutex_unlock(&self->mutex);
    if (abandoned) {
        g_free(self->data);
        g_free(self);
        abandoned_count--;
    }
    return nullptr;
}

bool blocking_run(blocking_work work, void *data, const atomic_bool *stop, double seconds)
{
    if (abandoned_count >= MAX_ABANDONED) {
        g_free(data);
        return false;
    }
    call *self = g_new(call, 1);
    *self = (call){.work = work,
                   .data = data,
                   .mutex = PTHREAD_MUTEX_INITIALIZER,
                   .ended = PTHREAD_COND_INITIALIZER};
    pthread_t thread;
    start_thread(&thread, run_work, self);
    double until = monotonic_seconds() + seconds;
    pthread_mutex_lock(&self->mutex);
    while (!self->done && monotonic_seconds() < until) {
        self->stop = stop && *stop;
        struct timespec next = deadline_in(STOP_CHECK_SECONDS);
        pthread_cond_clockwait(&self->ended, &self->mutex, CLOCK_MONOTONIC, &next);
    }
    bool done = self->done;
    self->stop = self->abandoned = !done;
    abandoned_count += !done;
    pthread_mutex_unlock(&self->mutex);
    if (done) {
        pthread_join(thread, nullptr);
        g_free(self);
    } else {
        pthread_detach(thread);
    }
    return done;
}
