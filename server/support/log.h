/* The server's log: one JSON object a line, on stderr. */
#ifndef LOG_H
#define LOG_H

#include "server/support/failure.h"

/* `level` is info, warning or error. The rest builds an object of further fields, as json_pack. */
void log_event(const char *level, const char *event, const char *fields, ...);
/* `job_id` may be nullptr. */
void log_failure(const char *event, const char *job_id, const failure *why);

#endif
