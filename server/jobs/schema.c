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

/* Only adds, so that replicas of the version before can run on during a rolling upgrade. */
static const char version_2[] =
    "ALTER TABLE stemd_jobs ADD COLUMN setbacks BIGINT NOT NULL DEFAULT 0;"
    /* It is being read until then. */
    "ALTER TABLE stemd_jobs ADD COLUMN held_ms BIGINT NOT NULL DEFAULT 0;"
    /* When it is due; NULL if none is owed. */
    "ALTER TABLE stemd_jobs ADD COLUMN webhook_ms BIGINT;"
    "ALTER TABLE stemd_jobs ADD COLUMN webhook_lease_ms BIGINT NOT NULL DEFAULT 0;"
    "ALTER TABLE stemd_jobs ADD COLUMN webhook_failures BIGINT NOT NULL DEFAULT 0;"
    "CREATE INDEX stemd_jobs_by_webhook ON stemd_jobs (webhook_ms) WHERE webhook_ms IS NOT NULL;"
    "CREATE TABLE stemd_turns (owner TEXT PRIMARY KEY, turn BIGINT NOT NULL);"
    "CREATE TABLE stemd_replicas ("
    "  id TEXT PRIMARY KEY,"
    "  seen_ms BIGINT NOT NULL,"
    "  spare_disk BIGINT NOT NULL);" /* negative if it takes no jobs */
    /* The batches are now the only cost log. Where the last of them was never written, the whole
     * log becomes one; its entries are counted by their braces. */
    "INSERT INTO stemd_live_costs SELECT id, attempt,"
    "  length(costs_json) - length(replace(costs_json, '{', '')), costs_json"
    " FROM stemd_jobs WHERE costs_json <> '[]' ON CONFLICT DO NOTHING";

bool queue_prepare(const job_queue *queue, token *secret, failure *why)
{
    static const char *const migrations[] = {version_1, version_2, nullptr};
    if (!sql_migrate(queue->db, migrations, why))
        return false;
    token fresh = token_random();
    json_auto_t *added = sql_query(
        queue->db, why, "INSERT INTO stemd_settings VALUES ('secret', $1) ON CONFLICT DO NOTHING",
        "[s]", fresh.text);
    if (!added)
        return false;
    json_auto_t *rows =
        sql_query(queue->db, why, "SELECT value FROM stemd_settings WHERE name = 'secret'", "[]");
    if (rows)
        g_strlcpy(secret->text, json_text_at(json_array_get(rows, 0), "value"),
                  sizeof secret->text);
    return rows != nullptr;
}
