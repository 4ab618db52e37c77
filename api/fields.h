/* A request's text fields, from its form or its query: the options, url, webhook and metadata. */
#ifndef FIELDS_H
#define FIELDS_H

#include "api/request.h"

typedef struct {
    const api *server;
    json_t *given; /* {name: text} of the options, as a job_request has them */
    stemd_options options;
    GPtrArray *urls;
    char *webhook, *metadata; /* may be nullptr */
} fields;

void fields_init(fields *self, const api *server);
void fields_clear(fields *self);

bool fields_check_length(const char *name, size_t length, failure *why);
/* An empty value only checks the name. */
bool fields_set(fields *self, const char *name, const char *value, size_t length, failure *why);

#endif
