/* The worker threads, and the decision of which job may start now.
 *
 * The next job in line starts when a worker is free and its memory and disk fit beside the running
 * jobs'. Others may pass it for as long as that does not delay it. Beside long recordings, a much
 * shorter one may always start. */
#ifndef WORKERS_H
#define WORKERS_H

#include "server/jobs/service.h"

typedef struct workers workers;

workers *workers_start(service *owner);
int workers_busy(const workers *self);
/* False also while a job is being claimed. */
bool workers_are_idle(workers *self);
/* Kills the running jobs and puts them back in the queue. */
void workers_stop(workers *self);

#endif
