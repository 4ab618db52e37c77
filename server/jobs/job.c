#include "server/jobs/job.h"

#include "server/jobs/manifest.h"

#include <math.h>

json_t *job_request_to_json(const job_request *request)
{
    json_t *files = json_from_strings(request->files, request->file_count);
    return json_pack("{s:o, s:b, s:O*, s:s*, s:s*}", "files", files, "melody", request->has_melody,
                     "options", request->options, "webhook", request->webhook, "metadata",
                     request->metadata);
}

job_request job_request_from_json(const json_t *json)
{
    const json_t *files = json_object_get(json, "files");
    job_request request = {.file_count = MIN(json_array_size(files), STEMD_MAX_CHANNELS),
                           .has_melody = json_is_true(json_object_get(json, "melody")),
                           .options = json_object_get(json, "options"),
                           .webhook = json_text_at(json, "webhook"),
                           .metadata = json_text_at(json, "metadata")};
    for (size_t i = 0; i < request.file_count; i++)
        request.files[i] = json_string_value(json_array_get(files, i));
    return request;
}

size_t job_input_count(const job_request *request)
{
    return request->file_count + request->has_melody;
}

const char *job_input_name(const job_request *request, size_t index)
{
    static const char *const numbers[STEMD_MAX_CHANNELS] = {
        "1",  "2",  "3",  "4",  "5",  "6",  "7",  "8",  "9",  "10", "11",
        "12", "13", "14", "15", "16", "17", "18", "19", "20", "21", "22",
        "23", "24", "25", "26", "27", "28", "29", "30", "31", "32"};
    return index < request->file_count ? numbers[index] : "melody";
}

stemd_status job_options(const job_request *request, stemd_options *options, stemd_error *error)
{
    stemd_status status = STEMD_OK;
    const char *name;
    const json_t *value;
    json_object_foreach (request->options, name, value)
        if (stemd_options_set(options, name, json_string_value(value), error) != STEMD_OK)
            status = error->status;
    return status;
}

static const char *const status_names[] = {
    [JOB_UPLOADING] = "uploading", [JOB_QUEUED] = "queued", [JOB_RUNNING] = "running",
    [JOB_SUCCEEDED] = "succeeded", [JOB_FAILED] = "failed", [JOB_CANCELLED] = "cancelled",
};

const char *job_status_name(job_status status)
{
    return status_names[status];
}

job_status job_status_named(const char *name)
{
    for (job_status status = 0; status < G_N_ELEMENTS(status_names); status++)
        if (g_strcmp0(status_names[status], name) == 0)
            return status;
    return JOB_NO_STATUS;
}

bool job_has_ended(job_status status)
{
    return status == JOB_SUCCEEDED || status == JOB_FAILED || status == JOB_CANCELLED;
}

/* Each further thread has its own activations for the networks, and scratch rows that grow with
 * the job. */
json_int_t job_memory_bytes(const resources *needs, int threads)
{
    enum { THREAD_BYTES = 20 << 20, THREAD_SHARE = 64 };
    return needs->memory_bytes +
           (threads - 1) * (THREAD_BYTES + needs->memory_bytes / THREAD_SHARE);
}

job_record *job_from_row(json_t *row)
{
    json_t *files = json_object_get(row, "files_json"), *eta = json_object_get(row, "eta_seconds");
    job_record *job = g_new(job_record, 1);
    *job = (job_record){
        .id = json_text_at(row, "id"),
        .owner = json_text_at(row, "owner"),
        .idempotency_key = json_text_at(row, "idempotency_key"),
        .fingerprint = json_text_at(row, "fingerprint"),
        .request = job_request_from_json(json_object_get(row, "request_json")),
        .needs = {.seconds = json_number_at(row, "seconds"),
                  .memory_bytes = json_integer_at(row, "memory_bytes"),
                  .disk_bytes = json_integer_at(row, "disk_bytes")},
        .status = job_status_named(json_text_at(row, "status")),
        .attempt = (int)json_integer_at(row, "attempt"),
        .crashes = (int)json_integer_at(row, "crashes"),
        .setbacks = (int)json_integer_at(row, "setbacks"),
        .webhook_failures = (int)json_integer_at(row, "webhook_failures"),
        .stage = json_text_at(row, "stage"),
        .fraction = json_number_at(row, "fraction"),
        .eta_seconds = json_is_number(eta) ? json_number_value(eta) : NAN,
        .created_ms = json_integer_at(row, "created_ms"),
        .started_ms = json_integer_at(row, "started_ms"),
        .finished_ms = json_integer_at(row, "finished_ms"),
        .expires_ms = json_integer_at(row, "expires_ms"),
        .expired = json_integer_at(row, "expired"),
        .error_code = failure_named(json_text_at(row, "error_code")),
        .error_message = json_text_at(row, "error_message"),
        .result = json_object_get(row, "result_json"),
        .files = g_new(stored_file, json_object_size(files)),
        .row = json_incref(row),
    };
    const char *name;
    const json_t *file;
    json_object_foreach (files, name, file)
        job->files[job->file_count++] =
            (stored_file){.name = name,
                          .key = manifest_key(name, file),
                          .size = json_integer_at(file, "size"),
                          .crc = (uint32_t)json_integer_at(file, "crc")};
    return job;
}

void job_free(job_record *job)
{
    if (!job)
        return;
    json_decref(job->row);
    g_free(job->files);
    g_free(job);
}

const stored_file *job_find_file(const job_record *job, const char *name)
{
    for (size_t i = 0; i < job->file_count; i++)
        if (g_strcmp0(job->files[i].name, name) == 0)
            return &job->files[i];
    return nullptr;
}
