/* One request's course through libmicrohttpd's callbacks: headers, body, reply, log line. */
#ifndef EXCHANGE_H
#define EXCHANGE_H

#include "api/request.h"

/* `context` is the api. */
enum MHD_Result exchange_step(void *context, struct MHD_Connection *connection, const char *path,
                              const char *method, const char *version, const char *body,
                              size_t *body_size, void **state);
void exchange_ended(void *context, struct MHD_Connection *connection, void **state,
                    enum MHD_RequestTerminationCode outcome);

#endif
