/* POSTs ended jobs to their webhooks, signed as Standard Webhooks 1.0 says.
 *
 * The debt is a column of the job's row, so it is recorded with the job's end and outlives any
 * crash. Any replica may pay it, and a receiver may get it twice. */
#ifndef WEBHOOKS_H
#define WEBHOOKS_H

#include "api/request.h"

typedef struct webhooks webhooks;

/* Whether each of a list of secrets is usable. */
bool webhooks_check_secrets(const char *secrets, failure *why);
/* The value of the header webhook-signature. The caller frees it. */
char *webhooks_sign(const char *secrets, const char *id, int64_t timestamp, const char *body);

/* nullptr if the server has no secret. */
webhooks *webhooks_start(const api *server);
void webhooks_stop(webhooks *self);

#endif
