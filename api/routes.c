#include "api/routes.h"

#include "api/access.h"
#include "api/reply.h"

static const route routes[] = {
    {"POST", "/v1/jobs", ACCESS_KEY, .handle = create_job, .takes_upload = true},
    {"POST", "/v1/separate", ACCESS_KEY, .handle = separate_and_wait, .takes_upload = true},
    {"GET", "/v1/jobs", ACCESS_KEY, .handle = list_jobs},
    {"GET", "/v1/jobs/{id}", ACCESS_KEY, .handle = get_job},
    {"DELETE", "/v1/jobs/{id}", ACCESS_KEY, .handle = delete_job},
    {"POST", "/v1/jobs/{id}/cancel", ACCESS_KEY, .handle = cancel_job},
    {"GET", "/v1/jobs/{id}/stems/{name}", ACCESS_SIGNED, .handle = get_stem},
    {"GET", "/v1/jobs/{id}/archive", ACCESS_SIGNED, .handle = get_archive},
    {"GET", "/v1/jobs/{id}/costs", ACCESS_SIGNED, .handle = get_costs},
    {"GET", "/v1/jobs/{id}/melody", ACCESS_SIGNED, .handle = get_melody},
    {"GET", "/v1/jobs/{id}/melody.csv", ACCESS_SIGNED, .handle = get_melody_csv},
    {"GET", "/v1/jobs/{id}/events", ACCESS_SIGNED, .handle = get_events},
    {"GET", "/v1/methods", ACCESS_KEY, .handle = get_methods},
    {"GET", "/v1/models", ACCESS_KEY, .handle = get_models},
    {"GET", "/metrics", ACCESS_KEY, .handle = get_metrics},
    {"GET", "/healthz", ACCESS_PROBE, .handle = get_health},
    {"GET", "/readyz", ACCESS_PROBE, .handle = get_readiness},
    {"GET", "/openapi.yaml", ACCESS_PUBLIC, .handle = get_asset},
    {"GET", "/", ACCESS_PUBLIC, .handle = get_asset},
    {"GET", "/web/{name}", ACCESS_PUBLIC, .handle = get_asset},
};

static const route preflight = {"OPTIONS", "*", ACCESS_PUBLIC, .handle = access_preflight};

typedef struct {
    const char *start;
    size_t length;
} segment;

static bool path_matches(const char *pattern, const char *path, segment *id, segment *name)
{
    while (*pattern) {
        if (*pattern != '{') {
            if (*pattern++ != *path++)
                return false;
            continue;
        }
        segment *found = g_str_has_prefix(pattern, "{id}") ? id : name;
        *found = (segment){path, strcspn(path, "/")};
        if (found->length == 0)
            return false;
        path += found->length;
        pattern = strchr(pattern, '}') + 1;
    }
    return *path == '\0';
}

static bool take_segments(request *self, segment id, segment name)
{
    if (id.length >= sizeof self->job_id || strspn(id.start, "0123456789abcdef") != id.length)
        return fail_as(&self->problem, FAIL_NOT_FOUND, "no such job");
    g_snprintf(self->job_id, sizeof self->job_id, "%.*s", (int)id.length, id.start);
    g_snprintf(self->name, sizeof self->name, "%.*s", (int)name.length, name.start);
    return true;
}

bool route_request(request *self)
{
    if (strcmp(self->method, "OPTIONS") == 0 &&
        request_header(self, "Access-Control-Request-Method")) {
        self->route = &preflight;
        return true;
    }
    const char *method = strcmp(self->method, "HEAD") == 0 ? "GET" : self->method;
    failure_set(&self->problem, FAIL_NOT_FOUND, "no such route; /openapi.yaml lists them");
    for (const route *entry = routes; entry < routes + G_N_ELEMENTS(routes); entry++) {
        segment id = {"", 0}, name = {"", 0};
        if (!path_matches(entry->pattern, self->path, &id, &name))
            continue;
        if (strcmp(entry->method, method) == 0) {
            self->route = entry;
            return take_segments(self, id, name);
        }
        failure_set(&self->problem, FAIL_METHOD_NOT_ALLOWED, "this route does not take %.20s",
                    method);
    }
    return false;
}

void route_add_allow(request *self)
{
    g_autoptr(GString) methods = g_string_new(NULL);
    segment ignored;
    for (const route *entry = routes; entry < routes + G_N_ELEMENTS(routes); entry++)
        if (path_matches(entry->pattern, self->path, &ignored, &ignored))
            g_string_append_printf(methods, "%s%s%s", methods->len ? ", " : "", entry->method,
                                   strcmp(entry->method, "GET") == 0 ? ", HEAD" : "");
    reply_header(self, "Allow", "%s", methods->str);
}
