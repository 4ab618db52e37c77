#include "server/jobs/queue.h"

#include <glib.h>

#include "server/support/changes.h"

/* Ranks are arrival times, with a handicap that grows with length up to a cap: short jobs go
 * first, and a long one is overtaken only by those that arrive within six minutes of it. */
#define RANK "now_ms() + CAST(CASE WHEN seconds < 3600 THEN seconds ELSE 3600 END * 100 AS BIGINT)"
#define VISIBLE "status <> 'uploading' AND (expires_ms IS NULL OR expires_ms > now_ms())"
/* What job_from_row reads, less the cost log and the place in the queue, which take longer. */
#define COLUMNS                                                                                    \
    "id, owner, idempotency_key, fingerprint, request_json, seconds, memory_bytes, disk_bytes,"    \
    " status, attempt, crashes, stage, fraction, eta_seconds, created_ms, started_ms,"             \
    " finished_ms, expires_ms, error_code, error_message, result_json, files_json,"                \
    " CASE WHEN expires_ms <= now_ms() THEN 1 ELSE 0 END AS expired"
#define POSITION                                                                                   \
    "CASE WHEN status = 'queued' THEN (SELECT count(*) FROM stemd_jobs ahead"                      \
    " WHERE ahead.status = 'queued' AND (ahead.rank_ms, ahead.id) <= (job.rank_ms, job.id))"       \
    " END AS queue_position"
#define SELECT_JOB "SELECT " COLUMNS ", " POSITION ", costs_json FROM stemd_jobs job WHERE " VISIBLE
#define SET_QUEUED "status = 'queued', stage = NULL, fraction = 0, eta_seconds = NULL"
/* Takes the retention time as $1. */
#define SET_ENDED                                                                                  \
    "finished_ms = now_ms(), expires_ms = now_ms() + $1, tidy_ms = 0, eta_seconds = NULL"
#define UPLOAD_EXPIRY "now_ms() + 6 * 3600 * 1000"

/* These helpers take the reference to `rows`, which is NULL after a failure. */

static bool succeeded(json_t *rows)
{
    bool done = rows != NULL;
    json_decref(rows);
    return done;
}

static bool first_job(json_t *rows, job_record **job)
{
    *job = json_array_size(rows) ? job_from_row(json_array_get(rows, 0)) : NULL;
    return succeeded(rows);
}

static GPtrArray *all_jobs(json_t *rows)
{
    GPtrArray *jobs = rows ? g_ptr_array_new_with_free_func((GDestroyNotify)job_free) : NULL;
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
            changes_announce(TOPIC_TIDY);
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

int queue_enqueue(const job_queue *queue, const job_record *job, failure *why)
{
    return CHANGE(queue, why,
                  "UPDATE stemd_jobs SET " SET_QUEUED ", rank_ms = " RANK ","
                  "  idempotency_key = $3, fingerprint = $4, expires_ms = NULL, tidy_ms = NULL"
                  " WHERE id = $1 AND status = 'uploading' AND expires_ms > now_ms()"
                  "  AND (SELECT count(*) FROM stemd_jobs WHERE status = 'queued') < $5"
                  "  AND NOT EXISTS (SELECT 1 FROM stemd_jobs"
                  "   WHERE owner = $2 AND idempotency_key = $3)",
                  "[sss?s?I]", job->id, job->owner, job->idempotency_key, job->fingerprint,
                  queue->max_queued);
}

bool queue_get(const job_queue *queue, const char *id, job_record **job, failure *why)
{
    return first_job(sql_query(queue->db, why, SELECT_JOB " AND id = $1", "[s]", id), job);
}

bool queue_find_key(const job_queue *queue, const char *owner, const char *key, job_record **job,
                    failure *why)
{
    return first_job(sql_query(queue->db, why,
                               SELECT_JOB " AND owner = $1 AND idempotency_key = $2", "[ss]", owner,
                               key),
                     job);
}

GPtrArray *queue_list(const job_queue *queue, const char *owner, job_status status,
                      const char *before_id, int limit, failure *why)
{
    const char *after_every_id = "z";
    return all_jobs(sql_query(queue->db, why,
                              "SELECT " COLUMNS ", " POSITION " FROM stemd_jobs job WHERE " VISIBLE
                              " AND owner = $1 AND ($2 IS NULL OR status = $2) AND id < $3"
                              " ORDER BY id DESC LIMIT $4",
                              "[ss?si]", owner, job_status_name(status),
                              before_id ? before_id : after_every_id, limit));
}

json_t *queue_read_costs(const job_queue *queue, const char *id, int attempt, json_int_t skip,
                         failure *why)
{
    json_auto_t *batches =
        sql_query(queue->db, why,
                  "SELECT total, costs_json FROM stemd_live_costs"
                  " WHERE job_id = $1 AND attempt = $2 AND total > $3 ORDER BY total",
                  "[siI]", id, attempt, skip);
    if (!batches)
        return NULL;
    json_t *costs = json_array();
    size_t index;
    const json_t *batch;
    json_array_foreach (batches, index, batch) {
        /* Batches overlap where a write that seemed to fail was repeated with more in it. */
        const json_t *entries = json_object_get(batch, "costs_json");
        json_int_t total = json_integer_at(batch, "total");
        json_int_t first = total - (json_int_t)json_array_size(entries);
        for (skip = MAX(skip, first); skip < total; skip++)
            json_array_append(costs, json_array_get(entries, skip - first));
    }
    return costs;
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
                  " tidy_ms = 0, idempotency_key = NULL WHERE id = $1",
                  "[s]", id) >= 0;
}

job_record *queue_claim(const job_queue *queue, resources room, failure *why)
{
    json_t *rows =
        sql_query(queue->db, why,
                  "UPDATE stemd_jobs SET status = 'running', attempt = attempt + 1, replica = $1,"
                  "  lease_ms = now_ms() + $2, started_ms = now_ms(), stage = 'starting'"
                  " WHERE id = (SELECT id FROM stemd_jobs"
                  "   WHERE status = 'queued' AND ready_ms <= now_ms() AND seconds <= $3"
                  "   ORDER BY rank_ms, id LIMIT 1 FOR UPDATE SKIP LOCKED)"
                  "  AND memory_bytes <= $4 AND disk_bytes <= $5 RETURNING " COLUMNS,
                  "[sIfII]", queue->replica.text, queue->lease_ms, room.seconds, room.memory_bytes,
                  room.disk_bytes);
    job_record *job;
    first_job(announced(queue, rows), &job);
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

bool queue_add_costs(const job_queue *queue, lease held, json_t *costs, json_int_t total,
                     failure *why)
{
    return succeeded(sql_query(queue->db, why,
                               "INSERT INTO stemd_live_costs SELECT id, attempt, $3, $4"
                               " FROM stemd_jobs WHERE id = $1 AND attempt = $2"
                               "  AND status = 'running' ON CONFLICT DO NOTHING",
                               "[siIO]", held.id, held.attempt, total, costs));
}

int queue_succeed(const job_queue *queue, lease held, const json_t *result, json_t *files,
                  failure *why)
{
    json_auto_t *summary = json_copy((json_t *)result);
    json_object_del(summary, "costs");
    /* A repeat must still apply, or the worker would think it lost and remove the stems. */
    return CHANGE(queue, why,
                  "UPDATE stemd_jobs SET status = 'succeeded', " SET_ENDED ", fraction = 1,"
                  "  result_json = $4, costs_json = $5, files_json = $6"
                  " WHERE id = $2 AND attempt = $3"
                  "  AND status IN ('running', 'succeeded')",
                  "[IsiOOO]", queue->retention_ms, held.id, held.attempt, summary,
                  json_object_get(result, "costs"), files);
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

int queue_release(const job_queue *queue, lease held, int delay_ms, failure *why)
{
    return CHANGE(queue, why,
                  "UPDATE stemd_jobs SET " SET_QUEUED ", ready_ms = now_ms() + $3"
                  " WHERE id = $1 AND attempt = $2 AND status = 'running'",
                  "[sii]", held.id, held.attempt, delay_ms);
}

int queue_record_crash(const job_queue *queue, lease held, failure *why)
{
    return CHANGE(queue, why,
                  "UPDATE stemd_jobs SET " SET_QUEUED ", crashes = crashes + 1,"
                  "  rank_ms = " RANK " WHERE id = $1 AND attempt = $2 AND status = 'running'",
                  "[si]", held.id, held.attempt);
}

bool queue_abandon_own(const job_queue *queue, failure *why)
{
    return succeeded(sql_query(queue->db, why,
                               "UPDATE stemd_jobs SET lease_ms = 0,"
                               "  expires_ms = CASE WHEN status = 'uploading' THEN 0 END,"
                               "  tidy_ms = CASE WHEN status = 'uploading' THEN 0 END"
                               " WHERE replica = $1 AND status IN ('running', 'uploading')",
                               "[s]", queue->replica.text));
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
        return NULL;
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
                  "UPDATE stemd_jobs SET tidy_ms = now_ms() + $1, idempotency_key ="
                  "  CASE WHEN expires_ms > now_ms() THEN idempotency_key END"
                  " WHERE id IN (SELECT id FROM stemd_jobs WHERE tidy_ms <= now_ms()"
                  "  ORDER BY tidy_ms LIMIT 16 FOR UPDATE SKIP LOCKED) RETURNING " COLUMNS,
                  "[I]", queue->lease_ms));
}

bool queue_tidied(const job_queue *queue, const job_record *job, failure *why)
{
    return succeeded(sql_query(queue->db, why,
                               job->expired
                                   ? "DELETE FROM stemd_jobs WHERE id = $1"
                                   : "UPDATE stemd_jobs SET tidy_ms = expires_ms WHERE id = $1",
                               "[s]", job->id));
}
