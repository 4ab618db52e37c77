/* Replies that wait for a job to end.
 *
 * Proxies give up on a silent server, most after 60 s. So a reply that is not ready after
 * --keepalive-seconds begins anyway, as a 200, and goes on with filler that its format allows:
 * white space in JSON, empty blocks in a ZIP. A failure after that can only break it off. */
#ifndef WAITING_H
#define WAITING_H

#include "api/request.h"

/* These two are a handler's last step. The first gives self->job as it is after `seconds`. */
bool reply_job_within(request *self, double seconds);
/* The archive or the job once it has succeeded, or else its error. */
bool reply_outcome(request *self);

/* Ends reply_outcome's wait, if that has not been done. A caller who has left loses the job, unless
 * an Idempotency-Key says that it means to come back. */
void stop_waiting(request *self, bool has_left);

#endif
