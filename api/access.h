/* Who may do what: API keys, signed URLs, and the checks that keep other sites' pages out. */
#ifndef ACCESS_H
#define ACCESS_H

#include "api/request.h"

/* Fills self->keys and the public URL, given self->loopback. Fails on settings that are unsafe or
 * cannot be meant. */
bool access_configure(api *self, failure *why);

bool access_check_site(request *self);
/* Checks the key or signature that the route asks for, and sets self->owner. */
bool access_check_caller(request *self);

/* Adds the CORS headers, if the request's origin is allowed. */
void access_add_cors(request *self);
bool access_preflight(request *self);

/* Until when a URL that is signed now should last, in seconds since 1970. */
int64_t access_url_expiry(const api *self);
/* The URL of one of a job's parts, signed if the server has keys. */
json_t *access_job_url(const api *self, const char *job_id, const char *part, int64_t expires);

#endif
