/* Spools a request's audio to a scratch folder and gathers its options, from a multipart form or a
 * raw body. Failures go to request->problem. */
#ifndef UPLOAD_H
#define UPLOAD_H

#include "api/request.h"

/* Before the body: refuses what can be refused from the headers, and sets self->upload. */
bool upload_begin(request *self);
bool upload_feed(request *self, const char *bytes, size_t size);
/* After the body: queues the job, and sets self->job and self->job_id. *repeated says that the
 * Idempotency-Key named an earlier one. */
bool upload_submit(request *self, bool *repeated);
/* Removes the scratch files. Safe without an upload. */
void upload_end(request *self);

#endif
