#include "api/routes.h"

#include "api/access.h"
#include "api/reply.h"
#include "server/jobs/outputs.h"

// clang-format off
static const route routes[] = {
    {.method = "POST", .pattern = "/v1/jobs", .handle = create_job, .takes_upload = true},
    {.method = "POST", .pattern = "/v1/separate", .handle = separate_and_wait,
     .takes_upload = true},
    {.method = "GET", .pattern = "/v1/jobs", .handle = list_jobs},
    {.method = "GET", .pattern = "/v1/jobs/{id}", .handle = get_job},
    {.method = "DELETE", .pattern = "/v1/jobs/{id}", .handle = delete_job},
    {.method = "POST", .pattern = "/v1/jobs/{id}/cancel", .handle = cancel_job},
    {.method = "GET", .pattern = "/v1/jobs/{id}/stems/{name}", .access = ACCESS_SIGNED,
     .handle = get_stem},
    {.method = "GET", .pattern = "/v1/jobs/{id}/archive", .access = ACCESS_SIGNED,
     .handle = get_archive},
    {.method = "GET", .pattern = "/v1/jobs/{id}/costs", .access = ACCESS_SIGNED,
     .handle = get_costs},
    {.method = "GET", .pattern = "/v1/jobs/{id}/{sidecar}", .access = ACCESS_SIGNED,
     .handle = get_sidecar},
    {.method = "GET", .pattern = "/v1/jobs/{id}/events", .access = ACCESS_SIGNED,
     .handle = get_events},
    {.method = "GET", .pattern = "/v1/methods", .handle = get_methods},
    {.method = "GET", .pattern = "/v1/models", .handle = get_models},
    {.method = "GET", .pattern = "/metrics", .handle = get_metrics},
    {.method = "GET", .pattern = "/healthz", .access = ACCESS_PROBE, .handle = get_health},
    {.method = "GET", .pattern = "/readyz", .access = ACCESS_PROBE, .handle = get_readiness},
    {.method = "GET", .pattern = "/openapi.yaml", .access = ACCESS_PUBLIC, .handle = get_asset},
    {.method = "GET", .pattern = "/", .access = ACCESS_PUBLIC, .handle = get_asset},
    {.method = "GET", .pattern = "/web/{name}", .access = ACCESS_PUBLIC, .handle = get_asset},
};
// clang-format on

static const route preflight = {
    .method = "OPTIONS", .pattern = "*", .access = ACCESS_PUBLIC, .handle = access_preflight};

/* The parts of a path that a pattern's placeholders stand for. A longer one is cut short. */
typedef struct {
    char id[sizeof(token) + 1], name[PATH_NAME_SIZE];
} path_parameters;

static bool path_matches(const char *pattern, const char *path, path_parameters *found)
{
    while (*pattern) {
        if (*pattern != '{') {
            if (*pattern++ != *path++)
                return false;
            continue;
        }
        int length = (int)strcspn(path, "/");
        if (g_str_has_prefix(pattern, "{id}"))
            g_snprintf(found->id, sizeof found->id, "%.*s", length, path);
        else
            g_snprintf(found->name, sizeof found->name, "%.*s", length, path);
        if (length == 0 || (g_str_has_prefix(pattern, "{sidecar}") && !sidecar_find(found->name)))
            return false;
        path += length;
        pattern = strchr(pattern, '}') + 1;
    }
    return *path == '\0';
}

static bool take_parameters(request *self, const path_parameters *found)
{
    g_strlcpy(self->name, found->name, sizeof self->name);
    if (strlen(found->id) >= sizeof self->job_id ||
        found->id[strspn(found->id, "0123456789abcdef")])
        return fail_as(&self->problem, FAIL_NOT_FOUND, "no such job");
    g_strlcpy(self->job_id, found->id, sizeof self->job_id);
    return true;
}

static bool is_routed(const char *path)
{
    path_parameters ignored;
    for (const route *entry = routes; entry < routes + G_N_ELEMENTS(routes); entry++)
        if (path_matches(entry->pattern, path, &ignored))
            return true;
    return false;
}

bool route_request(request *self)
{
    /* Some proxies take the public URL's path off, and some cannot. */
    if (g_str_has_prefix(self->path, self->api->public_path) && !is_routed(self->path))
        self->path += strlen(self->api->public_path);
    if (strcmp(self->method, "OPTIONS") == 0 &&
        request_header(self, "Access-Control-Request-Method")) {
        self->route = &preflight;
        return true;
    }
    const char *method = strcmp(self->method, "HEAD") == 0 ? "GET" : self->method;
    failure_set(&self->problem, FAIL_NOT_FOUND, "no such route; /openapi.yaml lists them");
    for (const route *entry = routes; entry < routes + G_N_ELEMENTS(routes); entry++) {
        path_parameters found = {};
        if (!path_matches(entry->pattern, self->path, &found))
            continue;
        if (strcmp(entry->method, method) == 0) {
            self->route = entry;
            return take_parameters(self, &found);
        }
        failure_set(&self->problem, FAIL_METHOD_NOT_ALLOWED, "this route does not take %.20s",
                    method);
    }
    return false;
}

void route_add_allow(request *self)
{
    g_autoptr(GString) methods = g_string_new(nullptr);
    path_parameters ignored;
    for (const route *entry = routes; entry < routes + G_N_ELEMENTS(routes); entry++)
        if (path_matches(entry->pattern, self->path, &ignored))
            g_string_append_printf(methods, "%s%s%s", methods->len ? ", " : "", entry->method,
                                   strcmp(entry->method, "GET") == 0 ? ", HEAD" : "");
    reply_header(self, "Allow", "%s", methods->str);
}

char *route_label(const request *self)
{
    if (!self->route)
        return g_strdup("unknown");
    GString *label = g_string_new(nullptr);
    g_string_printf(label, "%s %s", self->route->method, self->route->pattern);
    g_string_replace(label, "{sidecar}", self->name, 1);
    return g_string_free(label, FALSE);
}
