/* Briefly keeps the process that probed an upload, so that a worker here can reuse it. It has
 * the audio open already, and loading FFmpeg's libraries takes longer than many jobs do. */
#ifndef STANDBY_H
#define STANDBY_H

#include <pthread.h>

#include "server/jobs/channel.h"
#include "server/support/tokens.h"

enum { STANDBY_SLOTS = 4 };

/* Zero-initialise. Safe to use from any thread. */
typedef struct {
    pthread_mutex_t mutex;
    struct standby_slot {
        token job_id; /* empty for a free slot */
        channel process;
        double since;
    } slots[STANDBY_SLOTS];
} standby;

/* Takes over *process if there is a free slot. */
void standby_offer(standby *self, const char *job_id, channel *process);
/* A closed channel if that job has no process here. */
channel standby_take(standby *self, const char *job_id);
/* Ends the processes that have waited for `seconds` or more. */
void standby_expire(standby *self, double seconds);

#endif
