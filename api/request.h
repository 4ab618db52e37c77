/* What a route's handler is given, and how it replies. */
#ifndef REQUEST_H
#define REQUEST_H

#include <glib.h>
#include <microhttpd.h>

#include "api/clients.h"
#include "api/server.h"
#include "server/jobs/shares.h"

struct api {
    const settings *config;
    service *jobs;
    char **keys; /* empty if the server runs without */
    bool loopback;
    char *public_url;        /* without a last slash; empty if there is none */
    const char *public_path; /* its part after the origin */
    int socket;
    struct MHD_Daemon *daemon;
    clients *clients;
    struct webhooks *webhooks; /* nullptr without a secret */
    shares *requests, *waits;
    atomic_int in_flight, synchronous;
    atomic_bool closing;
};

typedef struct request request;

enum { PATH_NAME_SIZE = 128 };

typedef enum {
    ACCESS_KEY,    /* the default */
    ACCESS_SIGNED, /* a key, or a signed URL */
    ACCESS_PUBLIC, /* needs no key */
    ACCESS_PROBE,  /* anyone, under any host name: for load balancers */
} access_level;

typedef struct {
    const char *method;  /* GET includes HEAD */
    const char *pattern; /* {id} and {name} match any one segment, {sidecar} that of a sidecar */
    access_level access;
    bool takes_upload;
    /* Sets a reply and returns true, or fills request->problem and returns false. */
    bool (*handle)(request *self);
} route;

struct request {
    api *api;
    struct MHD_Connection *connection;
    client *client;
    const char *method, *path, *version;
    char id[65];
    double started;

    const route *route;
    char job_id[sizeof(token)], name[PATH_NAME_SIZE]; /* from the path */
    token owner;          /* stands for the caller's key, or the signer's */
    int64_t signed_until; /* in seconds since 1970; 0 unless the URL is signed */
    job_record *job;      /* for job_id, loaded before the handler runs */
    struct upload *upload;
    bool has_share, may_wait, holds_job;
    bool is_synchronous; /* a caller of /v1/separate who still waits */

    bool failed;
    failure problem;
    int64_t discard_left; /* of the body, after a failure */
    unsigned status;
    struct MHD_Response *response;
};

/* nullptr if absent. */
const char *request_header(const request *self, const char *name);
const char *request_query(const request *self, const char *name);
/* Leaves *value alone if the parameter is absent. */
bool request_query_number(request *self, const char *name, double min, double max, double *value);

/* The client's timeout does not run while it is CLIENT_SERVED. */
void request_set_phase(const request *self, client_phase phase);

/* Reads self->job afresh. Another owner's job is reported as not found. */
bool request_load_job(request *self);
/* Leaves self->job up to date. */
bool request_cancel_job(request *self);

/* These three last until request_release, and are safe to repeat. */
/* Counts the request against its owner's share of the connections. */
bool request_take_share(request *self);
/* Likewise for long waits. Half the connections are kept for requests that do not wait. */
bool request_may_wait(request *self);
/* Keeps self->job's files and costs, should it expire. */
void request_hold_job(request *self);
void request_release(request *self);

bool request_hung_up(const request *self);
/* Returns once the job may have changed since changes_version gave `version`, or after `seconds`.
 * False if there is no point in waiting on: the client has gone, or the server is closing. */
bool request_await_job(const request *self, unsigned version, double seconds);

#endif
