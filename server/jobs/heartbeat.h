/* A thread that, for the length of one attempt, renews its lease and publishes its progress. */
#ifndef HEARTBEAT_H
#define HEARTBEAT_H

#include <pthread.h>

#include "server/jobs/service.h"

typedef struct {
    const service *owner;
    lease held;
    const atomic_bool *shutting_down;
    /* Becomes true when the attempt should end: the job was cancelled or given to another worker,
     * the server is shutting down or sick, or the disk is nearly full. */
    atomic_bool stop;
    failure stop_reason; /* set before `stop` */

    pthread_t thread;
    token topic;
    atomic_bool finished;
    double started;
    json_int_t sent_costs;
    pthread_mutex_t mutex; /* guards the rest */
    char stage[STEMD_NAME_SIZE];
    double fraction;
    json_t *unsent_costs; /* batches */
} heartbeat;

/* Set the first three members and zero the rest. */
void heartbeat_start(heartbeat *self);
/* Takes a report from the job's process; `context` is the heartbeat. */
void heartbeat_report(void *context, json_t *report);
void heartbeat_set_stage(heartbeat *self, const char *stage, double fraction);
/* Ends the thread. */
void heartbeat_finish(heartbeat *self);
/* After that, publishes the costs that are left. */
bool heartbeat_send_costs(heartbeat *self, failure *why);
void heartbeat_clear(heartbeat *self);

#endif
