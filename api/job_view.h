/* A job as clients see it. All return new references. */
#ifndef JOB_VIEW_H
#define JOB_VIEW_H

#include "api/request.h"

/* Without its cost log. Its signed URLs last until `urls_expire`. */
json_t *job_to_json(const api *server, const job_record *job, int64_t urls_expire);
/* For the request's caller. One who came by a signed URL gets none that outlasts it. */
json_t *job_for_caller(const request *self, const job_record *job);
json_t *progress_to_json(const job_record *job);

#endif
