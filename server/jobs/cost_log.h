/* An attempt's cost log. It can have millions of entries, so it is kept apart from the job, and is
 * written and read in batches. */
#ifndef COST_LOG_H
#define COST_LOG_H

#include "server/jobs/queue.h"

enum { COST_BATCH = 500 };

/* `total` counts the attempt's costs up to and including these. Safe to repeat, even with more. */
bool cost_log_add(const job_queue *queue, lease held, json_t *costs, json_int_t total,
                  failure *why);
/* Negative on failure. */
json_int_t cost_log_length(const job_queue *queue, lease of, failure *why);
/* A batch or two from the entry numbered `skip` on, as a flat array. Empty at the end so far, and
 * nullptr on failure. */
json_t *cost_log_read(const job_queue *queue, lease of, json_int_t skip, failure *why);

#endif
