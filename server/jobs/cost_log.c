#include "server/jobs/cost_log.h"

#define OF_ATTEMPT "FROM stemd_live_costs WHERE job_id = $1 AND attempt = $2"

bool cost_log_add(const job_queue *queue, lease held, json_t *costs, json_int_t total, failure *why)
{
    json_auto_t *rows = sql_query(queue->db, why,
                                  "INSERT INTO stemd_live_costs SELECT id, attempt, $3, $4"
                                  " FROM stemd_jobs WHERE id = $1 AND attempt = $2"
                                  "  AND status = 'running' ON CONFLICT DO NOTHING",
                                  "[siIO]", held.id, held.attempt, total, costs);
    return rows != nullptr;
}

json_int_t cost_log_length(const job_queue *queue, lease of, failure *why)
{
    json_auto_t *rows = sql_query(queue->db, why, "SELECT max(total) AS total " OF_ATTEMPT, "[si]",
                                  of.id, of.attempt);
    return rows ? json_integer_at(json_array_get(rows, 0), "total") : -1;
}

json_t *cost_log_read(const job_queue *queue, lease of, json_int_t skip, failure *why)
{
    json_auto_t *batches =
        sql_query(queue->db, why,
                  "SELECT total, costs_json " OF_ATTEMPT " AND total > $3 AND total <= $4 +"
                  " (SELECT min(total) " OF_ATTEMPT " AND total > $3) ORDER BY total",
                  "[siIi]", of.id, of.attempt, skip, COST_BATCH);
    if (!batches)
        return nullptr;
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
