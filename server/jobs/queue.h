/* The job queue: at-least-once execution and exactly one visible result.
 *
 *     uploading -> queued <-> running -> succeeded | failed | cancelled -> (expired, erased)
 *
 * A claim raises the job's attempt number and takes a lease, timed by the database's clock. Every
 * write by a worker is conditional on that number (a fencing token), so one that lost its lease
 * changes nothing. A row exists before the job's first file and until after its last, so a crash
 * leaves no orphaned files.
 *
 * A change returns how many jobs it applied to, or -1 on failure. A GPtrArray owns its job_records,
 * and is nullptr on failure. The caller frees any *job. */
#ifndef QUEUE_H
#define QUEUE_H

#include "server/jobs/job.h"
#include "server/sql/sql.h"
#include "server/support/tokens.h"

/* Topics for changes.h, besides each job's id. */
#define TOPIC_WORK "work"
#define TOPIC_ENDED "ended"

enum {
    QUEUE_MAX_CRASHES = 3,      /* of the job's own process */
    QUEUE_MAX_SETBACKS = 4,     /* faults of a disk or store that then seemed well */
    QUEUE_MAX_LOST_LEASES = 10, /* of the whole server, which is seldom the job's fault */
};

typedef struct {
    database *db;
    token replica; /* the same after a restart, and held by one process at a time */
    json_int_t lease_ms, retention_ms;
    int max_queued, owner_count; /* shared out as shares.h says */
} job_queue;

/* Brings the schema up to date, and fetches the secret that all replicas sign with. */
bool queue_prepare(const job_queue *queue, token *secret, failure *why);

/* ---- Submitting ---- */

/* Records a job, invisibly, before its inputs go to the store. Reads the members up to `needs`. */
bool queue_reserve(const job_queue *queue, const job_record *job, failure *why);
/* 1 if the owner's share of the queue has room for a job, 0 if not, and -1 on failure. */
int queue_has_room(const job_queue *queue, const char *owner, failure *why);
/* Does not apply without such room, or if the idempotency key is taken. */
int queue_enqueue(const job_queue *queue, const job_record *job, failure *why);

/* ---- Reading and stopping ---- */

/* These two set *job to nullptr if there is none. */
bool queue_get(const job_queue *queue, const char *id, job_record **job, failure *why);
bool queue_find_key(const job_queue *queue, const char *owner, const char *key, job_record **job,
                    failure *why);
/* Newest first. JOB_NO_STATUS lists all; `before_id` may be nullptr. */
GPtrArray *queue_list(const job_queue *queue, const char *owner, job_status status,
                      const char *before_id, int limit, failure *why);
/* Negative on failure. */
json_int_t queue_count(const job_queue *queue, job_status status, failure *why);

int queue_cancel(const job_queue *queue, const char *id, failure *why);
/* Stops the job and makes it expire now, with no webhook. */
bool queue_delete(const job_queue *queue, const char *id, failure *why);

/* ---- Working ---- */

typedef struct {
    const char *id;
    int attempt;
} lease;

/* The first job in line that is within `room`, or nullptr for none or a failure. Owners take turns:
 * first the one with the fewest jobs running, then the one whose last start is longest ago. */
job_record *queue_next(const job_queue *queue, resources room, failure *why);
/* nullptr if another worker was quicker, or on failure. */
job_record *queue_claim(const job_queue *queue, const char *id, failure *why);
/* Renews the lease and records progress; `eta_seconds` is negative when unknown. */
int queue_renew(const job_queue *queue, lease held, const char *stage, double fraction,
                double eta_seconds, failure *why);
/* `files` lists what the attempt put in the store. */
int queue_succeed(const job_queue *queue, lease held, json_t *result, json_t *files, failure *why);
int queue_fail(const job_queue *queue, lease held, const failure *cause, failure *why);

typedef struct {
    double delay_seconds;    /* until it may run again */
    bool is_setback;         /* counts against the job */
    json_int_t memory_bytes; /* raises its estimate to this */
} release_terms;

/* Back to its place in the queue. */
int queue_release(const job_queue *queue, lease held, release_terms terms, failure *why);
/* To the back of the queue, with the crash counted. */
int queue_record_crash(const job_queue *queue, lease held, failure *why);

/* ---- Webhooks ---- */

/* An ended job, even an expired one, whose webhook is due and whose owner is not in the text
 * `busy_owners`; nullptr for none or a failure. It comes up again after `lease_seconds`. */
job_record *queue_claim_webhook(const job_queue *queue, const char *busy_owners,
                                double lease_seconds, failure *why);
/* It is tried again after `retry_seconds`, or never if that is negative. */
bool queue_end_webhook(const job_queue *queue, const char *id, double retry_seconds, failure *why);

/* ---- Upkeep ---- */

/* Records this replica's spare disk, negative if it takes no jobs, and gives the most that another
 * live replica has, likewise. */
bool queue_check_in(const job_queue *queue, json_int_t spare_disk, json_int_t *most_elsewhere,
                    failure *why);
/* Keeps the job's files and costs for the length of a lease, even if it expires. */
bool queue_hold(const job_queue *queue, const char *id, failure *why);

/* At start-up: ends at once the leases, uploads and deliveries that this replica's last run left.
 */
bool queue_abandon_own(const job_queue *queue, failure *why);
/* Requeues jobs whose lease ran out, and fails those to which that keeps happening. */
GPtrArray *queue_rescue(const job_queue *queue, failure *why);
/* Jobs with files to remove. They come up again a little later unless queue_tidied is called. */
GPtrArray *queue_claim_untidy(const job_queue *queue, failure *why);
/* Erases the job if it has expired and owes no webhook. */
bool queue_tidied(const job_queue *queue, const job_record *job, failure *why);

#endif
