#include "api/reply.h"

#include "server/support/log.h"

enum { RETRY_AFTER_SECONDS = 5 };

static unsigned status_for(const char *code)
{
    static const struct {
        const char *code;
        unsigned status;
    } statuses[] = {
        {"invalid_option", 400},
        {"malformed_request", 400},
        {"missing_file", 400},
        {"unauthorized", 401},
        {"forbidden_origin", 403},
        {"forbidden_host", 403},
        {"invalid_signature", 403},
        {"not_found", 404},
        {"method_not_allowed", 405},
        {"no_result", 409},
        {"cancelled", 409},
        {"limit_exceeded", 413},
        {"range_not_satisfiable", 416},
        {"invalid_input", 422},
        {"unsuitable_audio", 422},
        {"invalid_model", 422},
        {"idempotency_key_reused", 422},
        {"queue_full", 429},
        {"too_many_waiting", 429},
        {"shutting_down", 503},
        {"database_unavailable", 503},
        {"storage_unavailable", 503},
        {"launch_failed", 503},
        {"disk_full", 507},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(statuses); i++)
        if (strcmp(statuses[i].code, code) == 0)
            return statuses[i].status;
    return MHD_HTTP_INTERNAL_SERVER_ERROR;
}

json_t *problem_to_json(const char *code, const char *detail)
{
    unsigned status = status_for(code);
    return json_pack("{s:s, s:s, s:i, s:s, s:o}", "type", "about:blank", "title",
                     MHD_get_reason_phrase_for(status), "status", status, "code", code, "detail",
                     json_from_bytes(detail));
}

bool reply_with(request *self, unsigned status, const char *type, struct MHD_Response *response)
{
    if (!response)
        return fail_as(&self->problem, "out_of_memory", "out of memory");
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
        text ? MHD_create_response_from_buffer(strlen(text), text, MHD_RESPMEM_MUST_FREE) : NULL);
}

static char *json_line(json_t *body)
{
    g_autofree char *text = json_dumps(body, JSON_LINE);
    json_decref(body);
    return text ? g_strconcat(text, "\n", NULL) : NULL;
}

bool reply_json(request *self, unsigned status, json_t *body)
{
    return reply_text(self, status, "application/json", json_line(body));
}

bool reply_empty(request *self, unsigned status)
{
    return reply_with(self, status, NULL,
                      MHD_create_response_from_buffer(0, NULL, MHD_RESPMEM_PERSISTENT));
}

bool reply_problem(request *self)
{
    const failure *why = &self->problem;
    unsigned status = status_for(why->code);
    if (status >= 500 && !failure_is(why, "shutting_down"))
        log_event("error", "request_failed", "{s:s, s:s, s:o}", "request_id", self->id, "code",
                  why->code, "detail", json_from_bytes(why->message));
    /* Those messages name hosts and paths, which are the operator's business. */
    bool is_outage = g_str_has_suffix(why->code, "_unavailable");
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
