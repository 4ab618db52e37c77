#include "api/job_view.h"

#include <math.h>

#include "api/access.h"
#include "api/reply.h"
#include "server/jobs/outputs.h"
#include "server/jobs/result.h"

json_t *progress_to_json(const job_record *job)
{
    const char *stage = job->status == JOB_RUNNING ? job->stage : job_status_name(job->status);
    return json_pack("{s:s, s:f, s:o, s:o}", "stage", stage, "fraction",
                     round(job->fraction * 1e4) / 1e4, "eta_seconds",
                     json_from_double(round(job->eta_seconds * 10) / 10), "queue_position",
                     job->queue_position ? json_integer(job->queue_position) : json_null());
}

static json_t *result_with_urls(const api *server, const job_record *job, int64_t urls_expire)
{
    json_t *result = json_deep_copy(job->result);
    size_t index;
    json_t *stem;
    json_array_foreach (json_object_get(result, "stems"), index, stem) {
        const stored_file *file = job_find_file(job, json_text_at(stem, "file"));
        g_autofree char *part = g_strconcat("stems/", json_text_at(stem, "name"), nullptr);
        json_object_set_new(stem, "bytes", json_integer(file ? file->size : 0));
        json_object_set_new(stem, "url", access_job_url(server, job->id, part, urls_expire));
        json_object_del(stem, "file");
    }
    for (const sidecar *kind = sidecars; kind->name; kind++)
        if (json_object_get(result, kind->name))
            json_object_set_new(
                result, kind->name,
                json_pack("{s:o, s:o}", "url",
                          access_job_url(server, job->id, kind->name, urls_expire), kind->url_key,
                          access_job_url(server, job->id, kind->file, urls_expire)));
    return result;
}

static json_t *requested_options(const job_record *job)
{
    stemd_options options = {};
    stemd_error already_checked;
    job_options(&job->request, &options, &already_checked);
    return options_to_json(&options);
}

json_t *job_to_json(const api *server, const job_record *job, int64_t urls_expire)
{
    const char *id = job->id;
    json_t *view =
        json_pack("{s:s, s:s, s:o, s:o, s:o, s:i}", "id", id, "status",
                  job_status_name(job->status), "progress", progress_to_json(job), "files",
                  json_from_strings(job->request.files, job->request.file_count), "options",
                  requested_options(job), "attempt", job->attempt);
    json_object_set_new(view, "metadata", json_from_bytes(job->request.metadata));
    json_object_set_new(view, "created_at", json_from_time(job->created_ms));
    json_object_set_new(view, "started_at", json_from_time(job->started_ms));
    json_object_set_new(view, "finished_at", json_from_time(job->finished_ms));
    json_object_set_new(view, "expires_at", json_from_time(job->expires_ms));
    json_object_set_new(view, "links",
                        json_pack("{s:o, s:o, s:o, s:o}", "self",
                                  json_sprintf("%s/v1/jobs/%s", server->public_url, id), "events",
                                  access_job_url(server, id, "events", urls_expire), "costs",
                                  access_job_url(server, id, "costs", urls_expire), "archive",
                                  access_job_url(server, id, "archive", urls_expire)));
    json_object_set_new(view, "error",
                        job->status == JOB_FAILED
                            ? problem_to_json(job->error_code, job->error_message)
                            : json_null());
    json_object_set_new(view, "result",
                        job->status == JOB_SUCCEEDED ? result_with_urls(server, job, urls_expire)
                                                     : json_null());
    return view;
}

json_t *job_for_caller(const request *self, const job_record *job)
{
    return job_to_json(self->api, job,
                       self->signed_until ? self->signed_until : access_url_expiry(self->api));
}
