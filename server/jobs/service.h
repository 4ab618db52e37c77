/* Everything of the server that is not HTTP: the queue, the store, the workers and the janitor.
 *
 * The data folder holds stemd.lock, stemd-scratch/ (emptied at start-up), and by default stemd.db
 * and stemd-store/. In the store, a job's inputs are v1/<id>/in/<n>, and what its attempt number a
 * made is v1/<id>/<a>/<file>. */
#ifndef SERVICE_H
#define SERVICE_H

#include "server/jobs/holds.h"
#include "server/jobs/launcher.h"
#include "server/jobs/models.h"
#include "server/jobs/queue.h"
#include "server/jobs/standby.h"
#include "server/jobs/turnstile.h"
#include "server/settings.h"
#include "server/store/store.h"

typedef struct {
    const settings *config;
    job_queue queue;
    token secret; /* the same on every replica */
    store *store;
    launcher *launcher;
    standby *standby;
    turnstile *probes; /* of uploads */
    holds *holds;
    model_cache models;
    struct health *health;
    struct workers *workers;
    struct janitor *janitor;
    char *scratch;
    int lock_fd;
    atomic_bool draining; /* no longer ready, and claiming no jobs */
} service;

/* `config` must outlive the service. Jobs start to run at once. */
service *service_open(const settings *config, failure *why);
/* Hands back any jobs that are still running. */
void service_close(service *self);

/* A new private folder, for remove_tree and g_free; nullptr on failure. */
char *service_scratch_folder(const service *self, failure *why);
/* Free bytes in the data folder, less the reserve that keeps the database writable. */
int64_t service_spare_disk(const service *self);
/* Fails if a job that needs `bytes` could never run here. */
bool service_check_memory(const service *self, int64_t bytes, failure *why);

typedef struct {
    char text[128];
} store_key;

enum { ATTEMPT_ALL = -1, ATTEMPT_INPUTS = 0 };

/* With `file` nullptr, the folder. */
store_key job_key(const char *id, int attempt, const char *file);

#endif
