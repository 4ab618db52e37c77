/* A job as clients see it, from its row in the queue. Both return new references. */
#ifndef JOB_VIEW_H
#define JOB_VIEW_H

#include "api/request.h"

json_t *job_to_json(const api *server, const json_t *job);
json_t *progress_to_json(const json_t *job);

#endif
