/* The HTTP server. Each connection has a thread, so handlers simply block. */
#ifndef API_SERVER_H
#define API_SERVER_H

#include "server/jobs/service.h"

typedef struct api api;

/* Checks the settings and takes the address, so that a mistake there stops the program before any
 * job has run. `config` must outlive the api. */
api *api_open(const settings *config, failure *why);
/* `jobs` must outlive the api. */
bool api_start(api *self, service *jobs, failure *why);
/* Callers of POST /v1/separate whose job has not ended. */
int api_synchronous_callers(const api *self);
/* Refuses new connections, ends waits, and gives requests under way `seconds` to finish. */
void api_close(api *self, double seconds);

#endif
