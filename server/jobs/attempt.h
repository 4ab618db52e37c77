/* One attempt at a claimed job: fetch its inputs, run it in its own process, store what it made,
 * and record the outcome. */
#ifndef ATTEMPT_H
#define ATTEMPT_H

#include "server/jobs/job_process.h"
#include "server/jobs/service.h"

/* `job` is from queue_claim. Once *shutting_down is true the job is handed back. */
void attempt_run(const service *owner, const job_record *job, allowance allowed,
                 const atomic_bool *shutting_down);

#endif
