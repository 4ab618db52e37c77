#include "api/job_view.h"

#include <math.h>

#include "api/access.h"
#include "api/reply.h"
#include "server/jobs/job_process.h"
#include "server/jobs/result.h"

json_t *progress_to_json(const json_t *job)
{
    const char *stage = json_text_at(job, job_is(job, "running") ? "stage" : "status");
    const json_t *eta = json_object_get(job, "eta_seconds");
    return json_pack("{s:s, s:f, s:o, s:O}", "stage", stage, "fraction",
                     round(json_number_at(job, "fraction") * 1e4) / 1e4, "eta_seconds",
                     json_is_number(eta) ? json_real(round(json_number_value(eta) * 10) / 10)
                                         : json_null(),
                     "queue_position", json_object_get(job, "queue_position"));
}

static json_t *result_with_urls(const api *server, const json_t *job)
{
    if (!job_is(job, "succeeded"))
        return json_null();
    const char *id = json_text_at(job, "id");
    json_t *result = json_deep_copy(json_object_get(job, "result_json"));
    size_t index;
    json_t *stem;
    json_array_foreach (json_object_get(result, "stems"), index, stem) {
        const json_t *file =
            json_object_get(json_object_get(job, "files_json"), json_text_at(stem, "file"));
        g_autofree char *part = g_strconcat("stems/", json_text_at(stem, "name"), NULL);
        json_object_set(stem, "bytes", json_object_get(file, "size"));
        json_object_set_new(stem, "url", access_job_url(server, id, part));
        json_object_del(stem, "file");
    }
    if (json_object_get(result, "melody"))
        json_object_set_new(result, "melody",
                            json_pack("{s:o, s:o}", "url", access_job_url(server, id, "melody"),
                                      "csv_url", access_job_url(server, id, MELODY_FILE)));
    json_object_set(result, "costs", json_object_get(job, "costs_json"));
    return result;
}

static json_t *asked_options(const json_t *asked)
{
    stemd_options options = {0};
    stemd_error already_checked;
    job_options(asked, &options, &already_checked);
    return options_to_json(&options);
}

json_t *job_to_json(const api *server, const json_t *job)
{
    const char *id = json_text_at(job, "id"), *code = json_text_at(job, "error_code");
    const json_t *asked = json_object_get(job, "request_json");
    json_t *view =
        json_pack("{s:s, s:s, s:o, s:O, s:o, s:I}", "id", id, "status", json_text_at(job, "status"),
                  "progress", progress_to_json(job), "files", json_object_get(asked, "files"),
                  "options", asked_options(asked), "attempt", json_integer_at(job, "attempt"));
    static const char *const times[][2] = {{"created_at", "created_ms"},
                                           {"started_at", "started_ms"},
                                           {"finished_at", "finished_ms"},
                                           {"expires_at", "expires_ms"}};
    for (size_t i = 0; i < G_N_ELEMENTS(times); i++)
        json_object_set_new(view, times[i][0], json_from_time(json_integer_at(job, times[i][1])));
    json_object_set_new(view, "links",
                        json_pack("{s:o, s:o, s:o, s:o}", "self", json_sprintf("/v1/jobs/%s", id),
                                  "events", access_job_url(server, id, "events"), "costs",
                                  access_job_url(server, id, "costs"), "archive",
                                  access_job_url(server, id, "archive")));
    json_object_set_new(
        view, "error",
        code ? problem_to_json(failure_named(code), json_text_at(job, "error_message"))
             : json_null());
    json_object_set_new(view, "result", result_with_urls(server, job));
    return view;
}
