/* The routing table, and the handlers that it names. openapi.yaml describes each. */
#ifndef ROUTES_H
#define ROUTES_H

#include "api/request.h"

/* Sets self->route, and job_id and name from the path. */
bool route_request(request *self);
/* Adds the Allow header for the request's path. */
void route_add_allow(request *self);
/* For logs and metrics: the method and pattern, as openapi.yaml has them. The caller frees it. */
char *route_label(const request *self);

/* jobs.c */
bool create_job(request *self);
bool separate_and_wait(request *self);
bool list_jobs(request *self);
bool get_job(request *self);
bool cancel_job(request *self);
bool delete_job(request *self);
bool get_costs(request *self);

/* events.c */
bool get_events(request *self);

/* outputs.c */
bool get_stem(request *self);
bool get_archive(request *self);
char *archive_name(const request *self); /* the caller frees it */
bool get_sidecar(request *self);

/* discovery.c */
bool get_methods(request *self);
bool get_models(request *self);
bool get_health(request *self);
bool get_readiness(request *self);
bool get_metrics(request *self);

/* assets.c */
bool get_asset(request *self);

#endif
