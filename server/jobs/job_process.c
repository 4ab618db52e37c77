#include "server/jobs/job_process.h"

#include <libdeflate.h>
#include <stdio.h>
#include <sys/stat.h>

#include "server/jobs/result.h"
#include "server/jobs/separation.h"
#include "server/support/failure.h"
#include "server/support/system.h"

#define REPORT_SECONDS 0.05

/* Paths may be any bytes, and JSON may not. */
static json_t *escape_path(const char *path)
{
    g_autofree char *escaped = path ? g_uri_escape_string(path, "/", FALSE) : NULL;
    return json_from_bytes(escaped);
}

static char *unescape_path(const json_t *order, const char *key)
{
    return g_uri_unescape_string(json_text_at(order, key), NULL);
}

json_t *job_order(const settings *config, json_t *request, const char *folder, int threads)
{
    return json_pack("{s:O, s:o, s:i, s:o, s:f, s:i}", "request", request, "folder",
                     escape_path(folder), "threads", threads, "models_dir",
                     escape_path(config->models_dir), "max_seconds", config->limits.max_seconds,
                     "max_channels", config->limits.max_channels);
}

static size_t audio_count(const json_t *request)
{
    return MIN(json_array_size(json_object_get(request, "files")), STEMD_MAX_CHANNELS);
}

size_t job_input_count(const json_t *request)
{
    return audio_count(request) + json_is_true(json_object_get(request, "melody"));
}

const char *job_input_name(const json_t *request, size_t index)
{
    static const char *const numbers[STEMD_MAX_CHANNELS] = {"1", "2", "3", "4", "5", "6", "7", "8"};
    return index < audio_count(request) ? numbers[index] : "melody";
}

stemd_status job_options(const json_t *request, stemd_options *options, stemd_error *error)
{
    stemd_status status = STEMD_OK;
    const char *name;
    const json_t *value;
    json_object_foreach (json_object_get(request, "options"), name, value)
        if (stemd_options_set(options, name, json_string_value(value), error) != STEMD_OK)
            status = error->status;
    return status;
}

typedef struct {
    const channel *link;
    const char *stage;
    double reported;
} reporter;

static void report_progress(void *context, const char *stage, double fraction)
{
    reporter *self = context;
    double now = monotonic_seconds();
    if (stage == self->stage && now - self->reported < REPORT_SECONDS)
        return;
    *self = (reporter){self->link, stage, now};
    channel_send(self->link, json_pack("{s:s, s:f}", "stage", stage, "fraction", fraction));
}

static void report_cost(void *context, const stemd_cost *cost)
{
    channel_send(((reporter *)context)->link, json_pack("{s:o}", "cost", cost_to_json(cost)));
}

static json_t *examine(const separation *job, stemd_error *error)
{
    stemd_reader reader = {0};
    json_t *answer = NULL;
    if (separation_check(job, &reader, error) == STEMD_OK)
        answer = json_pack("{s:i, s:i, s:I}", "rate", reader.rate, "channels", reader.channels,
                           "frames", (json_int_t)reader.expected_frames);
    stemd_reader_close(&reader);
    return answer;
}

static bool fail_file(stemd_error *error, const char *action, const char *name)
{
    stemd_fail(error, STEMD_ERR_IO, "cannot %s %s: %s", action, name, strerror(errno));
    return false;
}

/* Printed as it goes, because hours of melody make millions of points. */
static bool write_melody_json(const char *folder, stemd_error *error)
{
    g_autofree char *csv_path = g_build_filename(folder, MELODY_FILE, NULL);
    g_autofree char *json_path = g_build_filename(folder, JOB_MELODY_JSON, NULL);
    stemd_melody melody = {0};
    if (stemd_melody_read(csv_path, &melody, error) != STEMD_OK)
        return false;
    FILE *file = fopen(json_path, "we");
    if (file) {
        fputs("{\"melody\":[", file);
        for (size_t i = 0; i < melody.count; i++)
            fprintf(file, "%s{\"seconds\":%.12g,\"hz\":%.12g}", i ? "," : "",
                    melody.points[i].seconds, melody.points[i].hz);
        fputs("]}\n", file);
    }
    free(melody.points);
    bool written = file && !ferror(file);
    return (file && fclose(file) == 0 && written) || fail_file(error, "write", JOB_MELODY_JSON);
}

/* Knowing sizes and checksums now lets any replica stream a ZIP later, without building one. */
static bool add_file(json_t *files, const char *folder, const char *name, stemd_error *error)
{
    g_autofree char *path = g_build_filename(folder, name, NULL);
    FILE *file = fopen(path, "rbe");
    if (!file)
        return fail_file(error, "read", name);
    static char buffer[256 << 10];
    uint32_t crc = 0;
    json_int_t size = 0;
    for (size_t got; (got = fread(buffer, 1, sizeof buffer, file)) > 0; size += (json_int_t)got)
        crc = libdeflate_crc32(crc, buffer, got);
    bool whole = !ferror(file) || fail_file(error, "read", name);
    fclose(file);
    json_object_set_new(files, name, json_pack("{s:I, s:I}", "size", size, "crc", (json_int_t)crc));
    return whole;
}

static json_t *separate(const separation *job, stemd_error *error)
{
    json_auto_t *result = NULL, *files = json_object();
    if (mkdir(job->folder, 0777) != 0) {
        fail_file(error, "create", "a folder for the stems");
        return NULL;
    }
    bool done = separation_run(job, &result, error) == STEMD_OK;
    const json_t *stems = json_object_get(result, "stems");
    for (size_t i = 0; done && i < json_array_size(stems); i++)
        done = add_file(files, job->folder, json_text_at(json_array_get(stems, i), "file"), error);
    if (done && json_object_get(result, "melody"))
        done = add_file(files, job->folder, MELODY_FILE, error) &&
               write_melody_json(job->folder, error) &&
               add_file(files, job->folder, JOB_MELODY_JSON, error);
    if (!done || !add_file(files, job->folder, RESULT_FILE, error))
        return NULL;
    return json_pack("{s:O, s:O}", "result", result, "files", files);
}

static json_t *carry_out(const json_t *order, const channel *link, stemd_error *error)
{
    const json_t *request = json_object_get(order, "request");
    g_autofree char *folder = unescape_path(order, "folder");
    g_autofree char *models_dir = unescape_path(order, "models_dir");
    g_autofree char *output = g_build_filename(folder, JOB_OUTPUT_FOLDER, NULL);
    char paths[STEMD_MAX_CHANNELS + 1][PATH_MAX];
    stemd_input inputs[STEMD_MAX_CHANNELS + 1] = {0}; /* the melody, if any, follows the audio */
    for (size_t i = 0; i < job_input_count(request); i++) {
        g_snprintf(paths[i], sizeof paths[i], "%s/%s", folder, job_input_name(request, i));
        inputs[i] = (stemd_input){
            paths[i], json_string_value(json_array_get(json_object_get(request, "files"), i))};
    }
    separation job = {
        .inputs = inputs,
        .input_count = audio_count(request),
        .melody_path = inputs[audio_count(request)].path,
        .folder = output,
        .limits = {json_number_at(order, "max_seconds"),
                   (int)json_integer_at(order, "max_channels")},
        .runtime = {.threads = (int)json_integer_at(order, "threads"),
                    .models_dir = models_dir,
                    .context = &(reporter){.link = link},
                    .on_progress = report_progress,
                    .on_cost = report_cost},
    };
    setenv("TMPDIR", folder, 1); /* which is cleared away however this process ends */
    if (job_options(request, &job.options, error) != STEMD_OK)
        return NULL;
    return job.runtime.threads ? separate(&job, error) : examine(&job, error);
}

void job_process_run(channel *link)
{
    json_auto_t *order = channel_receive(link, -1);
    if (!order)
        return;
    stemd_error error;
    json_t *answer = carry_out(order, link, &error);
    if (answer) {
        channel_send(link, json_pack("{s:o}", "answer", answer));
        return;
    }
    failure why;
    fail_from_core(&why, &error);
    /* Users know their files by name, and have no use for the server's paths. */
    g_autofree char *folder = unescape_path(order, "folder");
    g_autofree char *prefix = g_strconcat(folder, "/", NULL);
    g_autoptr(GString) message = g_string_new(why.message);
    g_string_replace(message, prefix, "", 0);
    channel_send(
        link, json_pack("{s:s, s:o}", "code", why.code, "message", json_from_bytes(message->str)));
}
