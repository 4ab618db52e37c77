#include "api/reply.h"

#include "api/headers.h"
#include "server/support/log.h"

enum { RETRY_AFTER_SECONDS = 5 };

json_t *problem_to_json(failure_code code, const char *detail)
{
    unsigned status = failure_http_status(code);
    return json_pack("{s:s, s:s, s:i, s:s, s:o}", "type", "about:blank", "title",
                     MHD_get_reason_phrase_for(status), "status", status, "code",
                     failure_name(code), "detail", json_from_bytes(detail));
}

bool reply_with(request *self, unsigned status, const char *type, struct MHD_Response *response)
{
    if (!response)
        return fail_as(&self->problem, FAIL_OUT_OF_MEMORY, "out of memory");
    self->status = status;
    self->response = response;
    if (type)
        reply_header(self, "Content-Type", "%s", type);
    return true;
}

bool reply_text(request *self, unsigned status, const char *type, char *text)
{
    return reply_with(
        self, status, type,
        text ? MHD_create_response_from_buffer(strlen(text), text, MHD_RESPMEM_MUST_FREE)
             : nullptr);
}

static char *json_line(json_t *body)
{
    g_autofree char *text = json_dumps(body, JSON_LINE);
    json_decref(body);
    return text ? g_strconcat(text, "\n", nullptr) : nullptr;
}

bool reply_json(request *self, unsigned status, json_t *body)
{
    return reply_text(self, status, "application/json", json_line(body));
}

bool reply_empty(request *self, unsigned status)
{
    return reply_with(self, status, nullptr,
                      MHD_create_response_from_buffer(0, nullptr, MHD_RESPMEM_PERSISTENT));
}

bool reply_problem(request *self)
{
    const failure *why = &self->problem;
    unsigned status = failure_http_status(why->code);
    bool is_probe = self->route && self->route->access == ACCESS_PROBE;
    if (status >= 500 && why->code != FAIL_SHUTTING_DOWN && !is_probe)
        log_event("error", "request_failed", "{s:s, s:s, s:o}", "request_id", self->id, "code",
                  failure_name(why->code), "detail", json_from_bytes(why->message));
    /* An outage's own message names hosts and paths, so only the log gets it. */
    bool is_outage =
        !is_probe && (why->code == FAIL_DATABASE_UNAVAILABLE ||
                      why->code == FAIL_STORAGE_UNAVAILABLE || why->code == FAIL_STORAGE_REFUSED);
    json_t *body = problem_to_json(
        why->code, is_outage ? "a service that stemd relies on is down; try again" : why->message);
    json_object_set_new(body, "request_id", json_string(self->id));
    if (self->job)
        json_object_set_new(body, "job_id", json_string(self->job_id));
    if (!reply_text(self, status, "application/problem+json", json_line(body)))
        return false;
    if (status == MHD_HTTP_UNAUTHORIZED)
        reply_header(self, "WWW-Authenticate", "Bearer");
    if (status == MHD_HTTP_TOO_MANY_REQUESTS || status == MHD_HTTP_SERVICE_UNAVAILABLE)
        reply_header(self, "Retry-After", "%d", RETRY_AFTER_SECONDS);
    return true;
}

void reply_header(request *self, const char *name, const char *format, ...)
{
    va_list values;
    va_start(values, format);
    g_autofree char *value = g_strdup_vprintf(format, values);
    va_end(values);
    if (self->response)
        MHD_add_response_header(self->response, name, value);
}

void reply_offer_as(request *self, const char *file_name)
{
    g_autofree char *disposition = header_attachment(file_name);
    reply_header(self, "Content-Disposition", "%s", disposition);
}
