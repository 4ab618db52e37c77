/* Keeps a job from being erased, by any replica, while this one is sending its files or costs. */
#ifndef HOLDS_H
#define HOLDS_H

#include "server/jobs/queue.h"

/* Safe to use from any thread. */
typedef struct holds holds;

holds *holds_new(const job_queue *queue);
void holds_free(holds *self);

void holds_take(holds *self, const job_record *job);
void holds_drop(holds *self, const char *id);
/* Call it several times a lease. */
void holds_renew(holds *self);

#endif
