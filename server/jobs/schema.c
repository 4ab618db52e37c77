/* The queue's tables. To change them, add a migration; never edit one that has shipped. */
#include <glib.h>

#include "server/jobs/queue.h"

static const char version_1[] =
    "CREATE TABLE stemd_settings (name TEXT PRIMARY KEY, value TEXT NOT NULL);"
    "CREATE TABLE stemd_jobs ("
    "  id TEXT PRIMARY KEY,"
    "  owner TEXT NOT NULL,"
    "  status TEXT NOT NULL,"
    "  idempotency_key TEXT,"
    "  fingerprint TEXT," /* of the request that used the key */
    "  seconds DOUBLE PRECISION NOT NULL,"
    "  memory_bytes BIGINT NOT NULL,"
    "  disk_bytes BIGINT NOT NULL,"
    "  rank_ms BIGINT,"                     /* the queue's order */
    "  ready_ms BIGINT NOT NULL DEFAULT 0," /* not to be claimed earlier */
    "  replica TEXT NOT NULL,"
    "  attempt BIGINT NOT NULL DEFAULT 0,"
    "  lease_ms BIGINT,"
    "  crashes BIGINT NOT NULL DEFAULT 0,"
    "  lost_leases BIGINT NOT NULL DEFAULT 0,"
    "  stage TEXT,"
    "  fraction DOUBLE PRECISION NOT NULL DEFAULT 0,"
    "  eta_seconds DOUBLE PRECISION,"
    "  created_ms BIGINT NOT NULL,"
    "  started_ms BIGINT,"
    "  finished_ms BIGINT,"
    "  expires_ms BIGINT," /* from then on the job is invisible */
    "  tidy_ms BIGINT,"    /* when the janitor should next look at it */
    "  error_code TEXT,"
    "  error_message TEXT,"
    "  request_json TEXT NOT NULL,"
    "  files_json TEXT,"
    "  result_json TEXT," /* without its costs, which lists leave out */
    "  costs_json TEXT);"
    "CREATE UNIQUE INDEX stemd_jobs_by_key ON stemd_jobs (owner, idempotency_key);"
    "CREATE INDEX stemd_jobs_by_owner ON stemd_jobs (owner, id);"
    "CREATE INDEX stemd_jobs_by_rank ON stemd_jobs (status, rank_ms, id);"
    "CREATE INDEX stemd_jobs_by_tidy ON stemd_jobs (tidy_ms);"
    "CREATE TABLE stemd_live_costs ("
    "  job_id TEXT NOT NULL REFERENCES stemd_jobs ON DELETE CASCADE,"
    "  attempt BIGINT NOT NULL,"
    "  total BIGINT NOT NULL,"
    "  costs_json TEXT NOT NULL,"
    "  PRIMARY KEY (job_id, attempt, total))";

bool queue_prepare(const job_queue *queue, token *secret, failure *why)
{
    static const char *const migrations[] = {version_1, NULL};
    if (!sql_migrate(queue->db, migrations, why))
        return false;
    token fresh = token_random();
    json_auto_t *rows =
        sql_query(queue->db, why,
                  "INSERT INTO stemd_settings VALUES ('secret', $1)"
                  " ON CONFLICT (name) DO UPDATE SET name = excluded.name RETURNING value",
                  "[s]", fresh.text);
    if (rows)
        g_strlcpy(secret->text, json_text_at(json_array_get(rows, 0), "value"),
                  sizeof secret->text);
    return rows != NULL;
}
