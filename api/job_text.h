/* The JSON texts that hold a job's cost log, which is read a batch at a time as they are sent. */
#ifndef JOB_TEXT_H
#define JOB_TEXT_H

#include "api/stream.h"

/* These are of self->job, and are one line with its end. */
stream_source job_text(request *self);
stream_source cost_log_text(request *self);

/* A handler's last step. */
bool reply_job(request *self, unsigned status);

#endif
