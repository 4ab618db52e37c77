/* Rescues jobs whose worker is gone, and removes files that are no longer needed: inputs and
 * earlier attempts when a job ends, and all of it when it expires. Every replica runs one. */
#ifndef JANITOR_H
#define JANITOR_H

#include "server/jobs/service.h"

typedef struct janitor janitor;

janitor *janitor_start(service *owner);
void janitor_stop(janitor *self);

#endif
