#include "api/exchange.h"

#include "api/access.h"
#include "api/headers.h"
#include "api/reply.h"
#include "api/routes.h"
#include "api/upload.h"
#include "api/waiting.h"
#include "server/support/files.h"
#include "server/support/log.h"
#include "server/support/metrics.h"
#include "server/support/system.h"

/* A reply cannot go out in mid upload, and many clients read none until they have sent everything.
 * So a refused body is read and dropped, up to this much. */
#define DISCARD_BYTES (1000 * MEGABYTE)

enum { STATUS_CLIENT_LEFT = 499 }; /* for logs only, as nginx has it */

/* A proxy's id is kept, so that its log and ours line up. */
static void choose_id(request *self)
{
    const char *given = request_header(self, "X-Request-Id");
    token made = token_random();
    bool usable = given && *given && strlen(given) < sizeof self->id &&
                  !given[strspn(given, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "._-")];
    g_strlcpy(self->id, usable ? given : made.text, sizeof self->id);
}

static request *new_request(api *server, struct MHD_Connection *connection, const char *method,
                            const char *path, const char *version)
{
    request *self = g_new0(request, 1);
    self->api = server;
    self->connection = connection;
    self->client =
        MHD_get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
    self->method = method;
    self->path = path;
    self->version = version;
    self->started = monotonic_seconds();
    self->discard_left = DISCARD_BYTES;
    choose_id(self);
    server->in_flight++;
    return self;
}

static bool accept_headers(request *self)
{
    if (request_header(self, "Content-Length") && request_header(self, "Transfer-Encoding"))
        return fail_as(&self->problem, FAIL_MALFORMED_REQUEST,
                       "a request has Content-Length or Transfer-Encoding, not both");
    if (!route_request(self))
        return false;
    if (self->route->access != ACCESS_PROBE && !access_check_site(self))
        return false;
    return access_check_caller(self) && request_take_share(self) &&
           (!self->route->takes_upload || upload_begin(self));
}

static void add_common_headers(request *self)
{
    reply_header(self, "X-Request-Id", "%s", self->id);
    reply_header(self, "X-Content-Type-Options", "nosniff");
    if (!MHD_get_response_header(self->response, "Cache-Control"))
        reply_header(self, "Cache-Control", "no-store");
    if (self->status == MHD_HTTP_METHOD_NOT_ALLOWED)
        route_add_allow(self);
    if (self->api->jobs->draining)
        reply_header(self, "Connection", "close");
    access_add_cors(self);
}

static enum MHD_Result respond(request *self)
{
    request_set_phase(self, CLIENT_SERVED);
    bool handled = !self->failed &&
                   (!*self->job_id || (request_load_job(self) && request_take_share(self))) &&
                   self->route->handle(self);
    upload_end(self);
    if (!handled && !reply_problem(self))
        return MHD_NO;
    add_common_headers(self);
    request_set_phase(self, CLIENT_RECEIVING);
    enum MHD_Result queued = MHD_queue_response(self->connection, self->status, self->response);
    MHD_destroy_response(self->response);
    self->response = nullptr;
    return queued;
}

static enum MHD_Result take_headers(request *self)
{
    request_set_phase(self, CLIENT_SERVED);
    self->failed = !accept_headers(self);
    request_set_phase(self, CLIENT_SENDING);
    /* Replying now closes the connection, so do it only to keep a refused body from being sent. */
    const char *length = request_header(self, "Content-Length");
    bool refuse_body = header_is(request_header(self, "Expect"), "100-continue") ||
                       (length && strtod(length, nullptr) > DISCARD_BYTES) ||
                       (length && request_header(self, "Transfer-Encoding"));
    return self->failed && refuse_body ? respond(self) : MHD_YES;
}

static enum MHD_Result take_body(request *self, const char *bytes, size_t size)
{
    client_count_bytes(self->client, size);
    if (self->upload && !self->failed)
        self->failed = !upload_feed(self, bytes, size);
    else
        self->discard_left -= (int64_t)size;
    if (self->failed)
        upload_end(self);
    return self->discard_left >= 0 ? MHD_YES : MHD_NO;
}

enum MHD_Result exchange_step(void *context, struct MHD_Connection *connection, const char *path,
                              const char *method, const char *version, const char *body,
                              size_t *body_size, void **state)
{
    request *self = *state;
    if (!self)
        return take_headers(*state = new_request(context, connection, method, path, version));
    size_t size = *body_size;
    *body_size = 0;
    return size ? take_body(self, body, size) : respond(self);
}

/* Logs the route and never the URL, which may hold a signature or a misplaced key. */
static void log_request(const request *self, bool completed)
{
    double seconds = monotonic_seconds() - self->started;
    unsigned status = self->status ? self->status : STATUS_CLIENT_LEFT;
    char status_text[8];
    g_snprintf(status_text, sizeof status_text, "%u", status);
    g_autofree char *route_name = route_label(self);
    metrics_record(METRIC_REQUESTS, status_text, 1);
    metrics_record(METRIC_REQUEST_SECONDS, route_name, seconds);
    if (self->route && self->route->access == ACCESS_PROBE)
        return;
    log_event("info", "request", "{s:s, s:s*, s:s, s:i, s:s*, s:b, s:f}", "request_id", self->id,
              "job_id", self->job ? self->job_id : nullptr, "route", route_name, "status", status,
              "code", self->status >= 400 ? failure_name(self->problem.code) : nullptr, "completed",
              completed, "seconds", seconds);
}

void exchange_ended(void *, struct MHD_Connection *, void **state,
                    enum MHD_RequestTerminationCode outcome)
{
    request *self = *state;
    if (!self)
        return;
    upload_end(self);
    stop_waiting(self, !self->api->closing);
    log_request(self, outcome == MHD_REQUEST_TERMINATED_COMPLETED_OK);
    request_set_phase(self, CLIENT_IDLE);
    request_release(self);
    self->api->in_flight--;
    job_free(self->job);
    g_free(self);
    *state = nullptr;
}
