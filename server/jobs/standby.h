/* The process that examined an upload has its audio open, which for ffmpeg takes longer than many
 * jobs do. It stands by briefly, for a worker here that takes the job at once. */
#ifndef STANDBY_H
#define STANDBY_H

#include <pthread.h>

#include "server/jobs/channel.h"
#include "server/support/tokens.h"

enum { STANDBY_PLACES = 4 };

/* Zero-initialise. Safe to use from any thread. */
typedef struct {
    pthread_mutex_t mutex;
    struct standby_place {
        token job_id; /* empty for a free place */
        channel process;
        double since;
    } places[STANDBY_PLACES];
} standby;

/* Takes over *process if there is a free place. */
void standby_offer(standby *self, const char *job_id, channel *process);
/* A closed channel if that job has no process here. */
channel standby_take(standby *self, const char *job_id);
/* Ends the processes that have waited for `seconds` or more. */
void standby_dismiss(standby *self, double seconds);

#endif
