/* A job as clients see it. Both return new references. */
#ifndef JOB_VIEW_H
#define JOB_VIEW_H

#include "api/request.h"

json_t *job_to_json(const api *server, const job_record *job);
json_t *progress_to_json(const job_record *job);

#endif
