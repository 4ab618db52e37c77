#include "server/jobs/queue.h"

#include <glib.h>

#include "server/support/changes.h"

/* Ranks order one owner's jobs. They are arrival times, with a handicap that grows with length up
 * to a cap: short jobs go first, and a long one is overtaken only by those that arrive within six
 * minutes of it. */
#define RANK "now_ms() + CAST(CASE WHEN seconds < 3600 THEN seconds ELSE 3600 END * 100 AS BIGINT)"
#define VISIBLE "status <> 'uploading' AND (expires_ms IS NULL OR expires_ms > now_ms())"
/* What job_from_row reads. */
#define COLUMNS                                                                                    \
    "id, owner, idempotency_key, fingerprint, request_json, seconds, memory_bytes, disk_bytes,"    \
    " status, attempt, crashes, setbacks, webhook_failures,"                                       \
    " stage, fraction, eta_seconds, created_ms, started_ms,"                                       \
    " finished_ms, expires_ms, error_code, error_message, result_json, files_json,"                \
    " CASE WHEN expires_ms <= now_ms() THEN 1 ELSE 0 END AS expired"
#define SELECT_JOB "SELECT " COLUMNS " FROM stemd_jobs WHERE " VISIBLE
/* The waiting jobs, each with the round of turns in which it would start. */
#define LINE                                                                                       \
    "(SELECT id, job.owner, seconds, memory_bytes, disk_bytes, ready_ms, rank_ms,"                 \
    "  coalesce(turn, 0) AS turn, coalesce(running, 0)"                                            \
    "  + row_number() OVER (PARTITION BY job.owner ORDER BY rank_ms, id) AS round"                 \
    " FROM stemd_jobs job LEFT JOIN stemd_turns ON stemd_turns.owner = job.owner"                  \
    " LEFT JOIN (SELECT owner, count(*) AS running FROM stemd_jobs WHERE status = 'running'"       \
    "  GROUP BY owner) busy ON busy.owner = job.owner WHERE status = 'queued') line"
#define LINE_ORDER "ORDER BY round, turn, rank_ms, id"
/* The rule of shares.h. Takes the owner as $1, the queue's size as $2 and the number of owners as
 * $3. */
#define HAS_ROOM                                                                                   \
    "(SELECT CASE WHEN total < $2 AND (own < $2 / $3 OR own < $2 - total) THEN 1 ELSE 0 END"       \
    " FROM (SELECT count(*) AS total, count(CASE WHEN owner = $1 THEN 1 END) AS own"               \
    "  FROM stemd_jobs WHERE status = 'queued') counts)"
#define SET_QUEUED "status = 'queued', stage = NULL, fraction = 0, eta_seconds = NULL"
/* Takes the retention time as $1. */
#define SET_ENDED                                                                                  \
    "finished_ms = now_ms(), expires_ms = now_ms() + $1, tidy_ms = 0, eta_seconds = NULL"
#define FREE_EXPIRED_KEY                                                                           \
    "idempotency_key = CASE WHEN expires_ms > now_ms() THEN idempotency_key END"
#define LIVE_REPLICA_MS "10000"
#define UPLOAD_EXPIRY "now_ms() + 6 * 3600 * 1000"

/* These helpers take the reference to `rows`, which is nullptr after a failure. */

static bool succeeded(json_t *rows)
{
    bool done = rows != nullptr;
    json_decref(rows);
    return done;
}

static bool first_job(json_t *rows, job_record **job)
{
    *job = json_array_size(rows) ? job_from_row(json_array_get(rows, 0)) : nullptr;
    return succeeded(rows);
}

static GPtrArray *all_jobs(json_t *rows)
{
    GPtrArray *jobs = rows ? g_ptr_array_new_with_free_func((GDestroyNotify)job_free) : nullptr;
    for (size_t i = 0; i < json_array_size(rows); i++)
        g_ptr_array_add(jobs, job_from_row(json_array_get(rows, i)));
    json_decref(rows);
    return jobs;
}

/* Wakes whoever waits for the jobs in `rows`, and passes the rows on. */
static json_t *announced(const job_queue *queue, json_t *rows)
{
    size_t index;
    const json_t *row;
    json_array_foreach (rows, index, row) {
        job_status status = job_status_named(json_text_at(row, "status"));
        queue->db->announce(queue->db, json_text_at(row, "id"));
        if (status == JOB_QUEUED)
            queue->db->announce(queue->db, TOPIC_WORK);
        if (job_has_ended(status))
            changes_announce(TOPIC_ENDED);
    }
    return rows;
}

static int changed(const job_queue *queue, json_t *rows)
{
    int count = (int)json_array_size(announced(queue, rows));
    return succeeded(rows) ? count : -1;
}

/* Runs an UPDATE, wakes those who wait for its jobs, and counts them. */
#define CHANGE(queue, why, sql, ...)                                                               \
    changed(queue, sql_query((queue)->db, why, sql " RETURNING id, status", __VA_ARGS__))

bool queue_reserve(const job_queue *queue, const job_record *job, failure *why)
{
    return succeeded(sql_query(
        queue->db, why,
        "INSERT INTO stemd_jobs (id, owner, request_json, seconds, memory_bytes, disk_bytes,"
        "  replica, status, created_ms, expires_ms, tidy_ms)"
        " VALUES ($1, $2, $3, $4, $5, $6, $7, 'uploading', now_ms(), " UPLOAD_EXPIRY
        ", " UPLOAD_EXPIRY ") ON CONFLICT DO NOTHING",
        "[ssofIIs]", job->id, job->owner, job_request_to_json(&job->request), job->needs.seconds,
        job->needs.memory_bytes, job->needs.disk_bytes, queue->replica.text));
}

int queue_has_room(const job_queue *queue, const char *owner, failure *why)
{
    json_auto_t *rows = sql_query(queue->db, why, "SELECT " HAS_ROOM " AS room", "[sii]", owner,
                                  queue->max_queued, queue->owner_count);
    return rows ? (int)json_integer_at(json_array_get(rows, 0), "room") : -1;
}

int queue_enqueue(const job_queue *queue, const job_record *job, failure *why)
{
    return CHANGE(queue, why,
                  "UPDATE stemd_jobs SET " SET_QUEUED ", rank_ms = " RANK ","
                  "  idempotency_key = $5, fingerprint = $6, expires_ms = NULL, tidy_ms = NULL,"
                  "  webhook_ms = CASE WHEN $7 = 1 THEN now_ms() END"
                  " WHERE id = $4 AND status = 'uploading' AND expires_ms > now_ms()"
                  "  AND " HAS_ROOM " = 1 AND NOT EXISTS (SELECT 1 FROM stemd_jobs"
                  "   WHERE owner = $1 AND idempotency_key = $5)",
                  "[siiss?s?i]", job->owner, queue->max_queued, queue->owner_count, job->id,
                  job->idempotency_key, job->fingerprint, job->request.webhook != nullptr);
}

/* For jobs of one owner. Without an answer, or for one that has just started, the place is 1. */
static void find_places(const job_queue *queue, job_record **jobs, size_t count)
{
    json_auto_t *places = json_object();
    for (size_t i = 0; i < count; i++)
        if (jobs[i]->status == JOB_QUEUED)
            json_object_set_new(places, jobs[i]->id, json_integer(1));
    if (json_object_size(places) == 0)
        return;
    failure why;
    json_auto_t *rows =
        sql_query(queue->db, &why,
                  "SELECT id, place FROM (SELECT id, owner, row_number() OVER (" LINE_ORDER
                  ") AS place FROM " LINE ") places WHERE owner = $1 AND ($2 IS NULL OR id = $2)",
                  "[ss?]", jobs[0]->owner, count == 1 ? jobs[0]->id : nullptr);
    size_t index;
    const json_t *row;
    json_array_foreach (rows, index, row)
        json_integer_set(json_object_get(places, json_text_at(row, "id")),
                         json_integer_at(row, "place"));
    for (size_t i = 0; i < count; i++)
        jobs[i]->queue_position = (int)json_integer_at(places, jobs[i]->id);
}

static bool placed_job(const job_queue *queue, json_t *rows, job_record **job)
{
    bool done = first_job(rows, job);
    find_places(queue, job, *job != nullptr);
    return done;
}

bool queue_get(const job_queue *queue, const char *id, job_record **job, failure *why)
{
    return placed_job(queue, sql_query(queue->db, why, SELECT_JOB " AND id = $1", "[s]", id), job);
}

bool queue_find_key(const job_queue *queue, const char *owner, const char *key, job_record **job,
                    failure *why)
{
    return placed_job(queue,
                      sql_query(queue->db, why,
                                SELECT_JOB " AND owner = $1 AND idempotency_key = $2", "[ss]",
                                owner, key),
                      job);
}

GPtrArray *queue_list(const job_queue *queue, const char *owner, job_status status,
                      const char *before_id, int limit, failure *why)
{
    const char *after_every_id = "z";
    GPtrArray *jobs = all_jobs(sql_query(
        queue->db, why,
        SELECT_JOB " AND owner = $1 AND ($2 IS NULL OR status = $2) AND id < $3"
                   " ORDER BY id DESC LIMIT $4",
        "[ss?si]", owner, job_status_name(status), before_id ? before_id : after_every_id, limit));
    if (jobs)
        find_places(queue, (job_record **)jobs->pdata, jobs->len);
    return jobs;
}

json_int_t queue_count(const job_queue *queue, job_status status, failure *why)
{
    json_auto_t *rows =
        sql_query(queue->db, why, "SELECT count(*) AS jobs FROM stemd_jobs WHERE status = $1",
                  "[s]", job_status_name(status));
    return rows ? json_integer_at(json_array_get(rows, 0), "jobs") : -1;
}

int queue_cancel(const job_queue *queue, const char *id, failure *why)
{
    return CHANGE(queue, why,
                  "UPDATE stemd_jobs SET status = 'cancelled', " SET_ENDED
                  " WHERE id = $2 AND status IN ('queued', 'running')",
                  "[Is]", queue->retention_ms, id);
}

bool queue_delete(const job_queue *queue, const char *id, failure *why)
{
    return CHANGE(queue, why,
                  "UPDATE stemd_jobs SET status = 'cancelled', expires_ms = 0,"
                  " tidy_ms = 0, held_ms = 0, webhook_ms = NULL, idempotency_key = NULL"
                  " WHERE id = $1",
                  "[s]", id) >= 0;
}

job_record *queue_next(const job_queue *queue, resources room, failure *why)
{
    job_record *job;
    first_job(sql_query(queue->db, why,
                        SELECT_JOB " AND id = (SELECT id FROM " LINE
                                   " WHERE ready_ms <= now_ms() AND seconds <= $1"
                                   "  AND memory_bytes <= $2 AND disk_bytes <= $3 " LINE_ORDER
                                   " LIMIT 1)",
                        "[fII]", room.seconds, room.memory_bytes, room.disk_bytes),
              &job);
    return job;
}

job_record *queue_claim(const job_queue *queue, const char *id, failure *why)
{
    json_t *rows =
        sql_query(queue->db, why,
                  "UPDATE stemd_jobs SET status = 'running', attempt = attempt + 1, replica = $1,"
                  "  lease_ms = now_ms() + $2, started_ms = now_ms(), stage = 'starting'"
                  " WHERE id = $3 AND status = 'queued' RETURNING " COLUMNS,
                  "[sIs]", queue->replica.text, queue->lease_ms, id);
    job_record *job;
    first_job(announced(queue, rows), &job);
    if (job)
        succeeded(sql_query(queue->db, why,
                            "INSERT INTO stemd_turns"
                            " VALUES ($1, (SELECT coalesce(max(turn), 0) + 1 FROM stemd_turns))"
                            " ON CONFLICT (owner) DO UPDATE SET turn = excluded.turn",
                            "[s]", job->owner));
    return job;
}

int queue_renew(const job_queue *queue, lease held, const char *stage, double fraction,
                double eta_seconds, failure *why)
{
    return CHANGE(queue, why,
                  "UPDATE stemd_jobs SET lease_ms = now_ms() + $1, stage = $4,"
                  "  fraction = $5, eta_seconds = CASE WHEN $6 >= 0 THEN $6 END"
                  " WHERE id = $2 AND attempt = $3 AND status = 'running'",
                  "[Isisff]", queue->lease_ms, held.id, held.attempt, stage, fraction, eta_seconds);
}

int queue_succeed(const job_queue *queue, lease held, json_t *result, json_t *files, failure *why)
{
    /* A repeat must still apply, or the worker would think it lost and remove the stems. */
    return CHANGE(queue, why,
                  "UPDATE stemd_jobs SET status = 'succeeded', " SET_ENDED ", fraction = 1,"
                  "  result_json = $4, files_json = $5"
                  " WHERE id = $2 AND attempt = $3"
                  "  AND status IN ('running', 'succeeded')",
                  "[IsiOO]", queue->retention_ms, held.id, held.attempt, result, files);
}

int queue_fail(const job_queue *queue, lease held, const failure *cause, failure *why)
{
    return CHANGE(queue, why,
                  "UPDATE stemd_jobs SET status = 'failed', " SET_ENDED ","
                  "  error_code = $4, error_message = $5"
                  " WHERE id = $2 AND attempt = $3 AND status = 'running'",
                  "[Isiso]", queue->retention_ms, held.id, held.attempt, failure_name(cause->code),
                  json_from_bytes(cause->message));
}

int queue_release(const job_queue *queue, lease held, release_terms terms, failure *why)
{
    return CHANGE(queue, why,
                  "UPDATE stemd_jobs SET " SET_QUEUED ", ready_ms = now_ms() + $3,"
                  "  setbacks = setbacks + $4,"
                  "  memory_bytes = CASE WHEN memory_bytes < $5 THEN $5 ELSE memory_bytes END"
                  " WHERE id = $1 AND attempt = $2 AND status = 'running'",
                  "[siiiI]", held.id, held.attempt, (int)(terms.delay_seconds * 1000),
                  terms.is_setback, terms.memory_bytes);
}

int queue_record_crash(const job_queue *queue, lease held, failure *why)
{
    return CHANGE(queue, why,
                  "UPDATE stemd_jobs SET " SET_QUEUED ", crashes = crashes + 1,"
                  "  rank_ms = " RANK " WHERE id = $1 AND attempt = $2 AND status = 'running'",
                  "[si]", held.id, held.attempt);
}

job_record *queue_claim_webhook(const job_queue *queue, const char *busy_owners,
                                double lease_seconds, failure *why)
{
    job_record *job;
    first_job(sql_query(queue->db, why,
                        "UPDATE stemd_jobs SET replica = $1, webhook_lease_ms = now_ms() + $2"
                        " WHERE id = (SELECT id FROM stemd_jobs WHERE webhook_ms <= now_ms()"
                        "  AND webhook_lease_ms <= now_ms() AND finished_ms IS NOT NULL"
                        "  AND $3 NOT LIKE '%' || owner || '%'"
                        "  ORDER BY webhook_failures, webhook_ms LIMIT 1 FOR UPDATE SKIP LOCKED)"
                        " RETURNING " COLUMNS,
                        "[sis]", queue->replica.text, (int)(lease_seconds * 1000), busy_owners),
              &job);
    return job;
}

bool queue_end_webhook(const job_queue *queue, const char *id, double retry_seconds, failure *why)
{
    return succeeded(
        sql_query(queue->db, why,
                  "UPDATE stemd_jobs SET webhook_lease_ms = 0,"
                  "  webhook_ms = CASE WHEN $2 >= 0 THEN now_ms() + $2 END,"
                  "  webhook_failures = webhook_failures + CASE WHEN $2 >= 0 THEN 1 ELSE 0 END"
                  " WHERE id = $1 AND webhook_ms IS NOT NULL",
                  "[si]", id, (int)(retry_seconds * 1000)));
}

bool queue_check_in(const job_queue *queue, json_int_t spare_disk, json_int_t *most_elsewhere,
                    failure *why)
{
    json_auto_t *rows = sql_query(
        queue->db, why,
        "INSERT INTO stemd_replicas VALUES ($1, now_ms(), $2) ON CONFLICT (id)"
        " DO UPDATE SET seen_ms = excluded.seen_ms, spare_disk = excluded.spare_disk"
        " RETURNING (SELECT coalesce(max(other.spare_disk), -1) FROM stemd_replicas other"
        "  WHERE other.id <> $1 AND other.seen_ms > now_ms() - " LIVE_REPLICA_MS ") AS most",
        "[sI]", queue->replica.text, spare_disk);
    *most_elsewhere = rows ? json_integer_at(json_array_get(rows, 0), "most") : -1;
    return rows != nullptr;
}

bool queue_hold(const job_queue *queue, const char *id, failure *why)
{
    return succeeded(sql_query(queue->db, why,
                               "UPDATE stemd_jobs SET held_ms = now_ms() + $2, " FREE_EXPIRED_KEY
                               " WHERE id = $1 AND expires_ms > 0",
                               "[sI]", id, queue->lease_ms));
}

bool queue_abandon_own(const job_queue *queue, failure *why)
{
    return succeeded(sql_query(queue->db, why,
                               "UPDATE stemd_jobs SET lease_ms = 0,"
                               "  expires_ms = CASE WHEN status = 'uploading' THEN 0 END,"
                               "  tidy_ms = CASE WHEN status = 'uploading' THEN 0 END"
                               " WHERE replica = $1 AND status IN ('running', 'uploading')",
                               "[s]", queue->replica.text)) &&
           succeeded(sql_query(queue->db, why,
                               "UPDATE stemd_jobs SET webhook_lease_ms = 0 WHERE replica = $1"
                               " AND webhook_ms IS NOT NULL AND webhook_lease_ms > 0",
                               "[s]", queue->replica.text)) &&
           succeeded(sql_query(
               queue->db, why,
               "DELETE FROM stemd_replicas WHERE seen_ms < now_ms() - " LIVE_REPLICA_MS, "[]"));
}

#define LEASE_RAN_OUT "status = 'running' AND lease_ms < now_ms()"

GPtrArray *queue_rescue(const job_queue *queue, failure *why)
{
    json_auto_t *failed = announced(
        queue, sql_query(queue->db, why,
                         "UPDATE stemd_jobs SET status = 'failed', " SET_ENDED ","
                         "  error_code = $3, error_message = 'the server went down'"
                         "   || ' every time it ran this job, so it will not be tried again'"
                         " WHERE " LEASE_RAN_OUT " AND lost_leases + 1 >= $2 RETURNING " COLUMNS,
                         "[Iis]", queue->retention_ms, QUEUE_MAX_LOST_LEASES,
                         failure_name(FAIL_WORKER_LOST)));
    if (!failed)
        return nullptr;
    json_t *rescued = announced(queue, sql_query(queue->db, why,
                                                 "UPDATE stemd_jobs SET " SET_QUEUED
                                                 ", lost_leases = lost_leases + 1,"
                                                 "  rank_ms = " RANK " WHERE " LEASE_RAN_OUT
                                                 " AND lost_leases + 1 < $1 RETURNING " COLUMNS,
                                                 "[i]", QUEUE_MAX_LOST_LEASES));
    json_array_extend(rescued, failed);
    return all_jobs(rescued);
}

GPtrArray *queue_claim_untidy(const job_queue *queue, failure *why)
{
    return all_jobs(
        sql_query(queue->db, why,
                  "UPDATE stemd_jobs SET tidy_ms = now_ms() + $1, " FREE_EXPIRED_KEY
                  " WHERE id IN (SELECT id FROM stemd_jobs WHERE tidy_ms <= now_ms()"
                  "  AND held_ms <= now_ms() ORDER BY tidy_ms LIMIT 16 FOR UPDATE SKIP LOCKED)"
                  " RETURNING " COLUMNS,
                  "[I]", queue->lease_ms));
}

bool queue_tidied(const job_queue *queue, const job_record *job, failure *why)
{
    return succeeded(sql_query(queue->db, why,
                               job->expired
                                   ? "DELETE FROM stemd_jobs WHERE id = $1 AND webhook_ms IS NULL"
                                   : "UPDATE stemd_jobs SET tidy_ms = expires_ms WHERE id = $1",
                               "[s]", job->id));
}
