/* Whether this replica can do a job, found by really writing to its disk, database and store.
 *
 * Each check repeats in a thread of its own, and one that hangs counts as failed. A replica that
 * fails any claims no jobs and is not ready, so that its fault costs the shared queue nothing. */
#ifndef HEALTH_H
#define HEALTH_H

#include "server/jobs/service.h"

typedef enum { CHECK_DISK, CHECK_DATABASE, CHECK_STORE, CHECK_CODECS, CHECK_COUNT } health_check;

typedef struct health health;

/* Returns once every check has run. */
health *health_start(const service *owner);
void health_stop(health *self);

/* As last found. */
bool health_passes(health *self, health_check which, failure *why);
/* Whether all pass. The reason names no host or path, so anyone may see it. */
bool health_is_good(health *self, failure *why);
/* The same, after running them all again. */
bool health_recheck(health *self, failure *why);

/* Whether running jobs would be better off back in the queue. */
bool health_needs_relief(health *self);
/* The most spare disk of any other replica that takes jobs; negative if there is none. */
int64_t health_disk_elsewhere(health *self);

#endif
