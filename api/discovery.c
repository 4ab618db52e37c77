/* What the server can do, and how it is doing. */
#include "api/headers.h"
#include "api/reply.h"
#include "api/routes.h"
#include "server/jobs/health.h"
#include "server/jobs/result.h"
#include "server/jobs/workers.h"
#include "server/support/files.h"
#include "server/support/metrics.h"

static json_t *list_to_json(const char *list)
{
    g_auto(GStrv) items = g_strsplit(list, ",", -1);
    return json_from_strings((const char *const *)items, g_strv_length(items));
}

static json_t *bound_to_json(const stemd_option_info *info, double bound)
{
    return info->type == STEMD_TYPE_INTEGER ? json_integer((json_int_t)bound) : json_real(bound);
}

/* In JSON Schema's words where it has them. */
static json_t *option_to_json(stemd_option option)
{
    static const char *const types[] = {
        [STEMD_TYPE_INTEGER] = "integer", [STEMD_TYPE_NUMBER] = "number",
        [STEMD_TYPE_BOOLEAN] = "boolean", [STEMD_TYPE_CHOICE] = "string",
        [STEMD_TYPE_TEXT] = "string",
    };
    const stemd_option_info *info = stemd_option_describe(option);
    json_t *view = json_pack(
        "{s:s, s:s, s:s, s:o, s:o}", "name", info->name, "type", types[info->type], "description",
        info->help, "default", option_value_to_json(option, info->default_text), "methods",
        list_to_json(info->methods ? info->methods
                                   : stemd_option_describe(STEMD_OPT_METHOD)->choices));
    if (info->choices)
        json_object_set_new(view, "enum", list_to_json(info->choices));
    if (info->type == STEMD_TYPE_INTEGER || info->type == STEMD_TYPE_NUMBER) {
        json_object_set_new(view, info->above_min ? "exclusiveMinimum" : "minimum",
                            bound_to_json(info, info->min));
        json_object_set_new(view, "maximum", bound_to_json(info, info->max));
    }
    return view;
}

static json_t *method_to_json(const stemd_method_info *method)
{
    json_t *options = json_array();
    for (int option = 0; option < STEMD_OPTION_COUNT; option++) {
        const stemd_option_info *info = stemd_option_describe(option);
        if (!info->methods || header_lists(info->methods, method->name))
            json_array_append_new(options, json_string(info->name));
    }
    return json_pack("{s:s, s:s, s:o}", "name", method->name, "summary", method->summary, "options",
                     options);
}

bool get_methods(request *self)
{
    const settings *config = self->api->config;
    json_t *methods = json_array(), *options = json_array();
    for (size_t i = 0; stemd_method_describe(i); i++)
        json_array_append_new(methods, method_to_json(stemd_method_describe(i)));
    for (int option = 0; option < STEMD_OPTION_COUNT; option++)
        json_array_append_new(options, option_to_json(option));
    json_t *limits = json_pack("{s:I, s:f, s:i, s:f}", "upload_bytes",
                               (json_int_t)(config->max_upload_mb * MEGABYTE), "seconds",
                               config->limits.max_seconds, "channels", config->limits.max_channels,
                               "retention_seconds", config->retention_seconds);
    return reply_json(
        self, MHD_HTTP_OK,
        json_pack("{s:o, s:o, s:o}", "methods", methods, "options", options, "limits", limits));
}

static json_t *model_to_json(const stemd_model_info *model)
{
    json_t *stems = json_array();
    for (int i = 0; i < model->stem_count; i++)
        json_array_append_new(stems, json_from_bytes(model->stems[i]));
    json_t *view = model_terms_to_json(model);
    json_object_update_new(view, json_pack("{s:o, s:o, s:I, s:b}", "architecture",
                                           json_from_bytes(model->architecture), "stems", stems,
                                           "weights", (json_int_t)model->weights, "shipped",
                                           model->shipped));
    return view;
}

bool get_models(request *self)
{
    size_t count;
    g_autofree stemd_model_info *models =
        models_list(&self->api->jobs->models, &count, &self->problem);
    if (!models)
        return false;
    json_t *views = json_array();
    for (size_t i = 0; i < count; i++)
        if (models[i].commercial_use || !self->api->config->commercial_only)
            json_array_append_new(views, model_to_json(&models[i]));
    return reply_json(self, MHD_HTTP_OK, json_pack("{s:o}", "models", views));
}

bool get_health(request *self)
{
    return reply_json(self, MHD_HTTP_OK,
                      json_pack("{s:s, s:s}", "status", "ok", "version", STEMD_VERSION));
}

bool get_readiness(request *self)
{
    if (self->api->jobs->draining)
        return fail_as(&self->problem, FAIL_SHUTTING_DOWN, "the server is stopping");
    return health_is_good(self->api->jobs->health, &self->problem) && get_health(self);
}

static void count_jobs(const service *jobs, metric which, job_status status)
{
    failure why;
    json_int_t count = health_passes(jobs->health, CHECK_DATABASE, &why)
                           ? queue_count(&jobs->queue, status, &why)
                           : -1;
    if (count >= 0)
        metrics_record(which, nullptr, (double)count);
}

bool get_metrics(request *self)
{
    const service *jobs = self->api->jobs;
    count_jobs(jobs, METRIC_QUEUE_DEPTH, JOB_QUEUED);
    count_jobs(jobs, METRIC_JOBS_RUNNING, JOB_RUNNING);
    metrics_record(METRIC_READY, nullptr, health_is_good(jobs->health, &(failure){}));
    metrics_record(METRIC_WORKERS, nullptr, jobs->config->workers);
    metrics_record(METRIC_WORKERS_BUSY, nullptr, workers_busy(jobs->workers));
    metrics_record(METRIC_CONNECTIONS, nullptr, clients_count(self->api->clients));
    return reply_text(self, MHD_HTTP_OK, "text/plain; version=0.0.4; charset=utf-8",
                      metrics_render());
}
