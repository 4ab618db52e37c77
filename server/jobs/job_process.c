#include "server/jobs/job_process.h"

#include <errno.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "server/jobs/manifest.h"
#include "server/jobs/result.h"
#include "server/jobs/separation.h"
#include "server/support/system.h"

#define REPORT_SECONDS 0.05
#define MEMORY_CHECK_SECONDS 0.01

/* A sanitizer's own memory is several times the job's. */
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
enum { MEMORY_FACTOR = 16 };
#else
enum { MEMORY_FACTOR = 1 };
#endif

/* Paths may be any bytes, and JSON may not. */
static json_t *escape_path(const char *path)
{
    g_autofree char *escaped = path ? g_uri_escape_string(path, "/", FALSE) : nullptr;
    return json_from_bytes(escaped);
}

static char *unescape_path(const json_t *command, const char *key)
{
    return g_uri_unescape_string(json_text_at(command, key), nullptr);
}

json_t *job_open_command(const settings *config, const job_request *request, const char *folder)
{
    job_request needed = *request;
    needed.webhook = needed.metadata = nullptr;
    return json_pack("{s:o, s:o, s:o, s:b, s:f, s:i}", "request", job_request_to_json(&needed),
                     "folder", escape_path(folder), "models_dir", escape_path(config->models_dir),
                     "commercial_only", config->commercial_only, "max_seconds",
                     config->limits.max_seconds, "max_channels", config->limits.max_channels);
}

json_t *job_separate_command(const char *folder, allowance allowed, bool will_sync)
{
    return json_pack("{s:o, s:i, s:I, s:b}", "folder", escape_path(folder), "threads",
                     allowed.threads, "memory_bytes", allowed.memory_bytes, "will_sync", will_sync);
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
    self->stage = stage;
    self->reported = now;
    channel_send(self->link, json_pack("{s:s, s:f}", "stage", stage, "fraction", fraction));
}

static void report_cost(void *context, const stemd_cost *cost)
{
    channel_send(((reporter *)context)->link, json_pack("{s:o}", "cost", cost_to_json(cost)));
}

void job_send_failure(const channel *link, failure_code code, const char *message)
{
    channel_send(link, json_pack("{s:s, s:o}", "code", failure_name(code), "message",
                                 json_from_bytes(message)));
}

/* Takes and sends `answer`, or sends the error if that is nullptr. True if an answer was sent. */
static bool send_answer(const channel *link, json_t *answer, const stemd_error *error,
                        const char *folder)
{
    if (answer)
        return channel_send(link, json_pack("{s:o}", "answer", answer));
    failure why;
    fail_from_core(&why, error);
    /* Users know their files by name, and have no use for the server's paths. */
    g_autofree char *prefix = g_strconcat(folder, "/", nullptr);
    g_autoptr(GString) message = g_string_new(why.message);
    g_string_replace(message, prefix, "", 0);
    job_send_failure(link, why.code, message->str);
    return false;
}

static json_int_t peak_bytes()
{
    struct rusage usage = {};
    getrusage(RUSAGE_SELF, &usage);
    return (json_int_t)usage.ru_maxrss * 1024;
}

/* RLIMIT_AS and RLIMIT_DATA will not do: they count address space, of which threads and OpenBLAS
 * reserve far more than they touch. */
static void *guard_memory(void *limit_bytes)
{
    while (peak_bytes() / MEMORY_FACTOR <= *(const json_int_t *)limit_bytes)
        sleep_seconds(MEMORY_CHECK_SECONDS);
    _exit(EXIT_OVER_MEMORY);
}

static json_t *separate(separation *job, stemd_error *error)
{
    json_auto_t *result = nullptr;
    if (mkdir(job->folder, 0777) != 0) {
        stemd_fail(error, STEMD_ERR_IO, "cannot create a folder for the stems: %s",
                   strerror(errno));
        return nullptr;
    }
    if (separation_run(job, &result, error) != STEMD_OK)
        return nullptr;
    json_t *files = manifest_make(job->folder, result, error);
    json_object_del(result, "costs"); /* they have been reported one by one */
    return files ? json_pack("{s:O, s:o, s:I}", "result", result, "files", files, "peak_bytes",
                             peak_bytes())
                 : nullptr;
}

static void await_separation(channel *link, separation job)
{
    json_auto_t *command = channel_receive(link, -1);
    if (!command)
        return;
    g_autofree char *folder = unescape_path(command, "folder");
    g_autofree char *output = g_build_filename(folder, JOB_OUTPUT_FOLDER, nullptr);
    job.folder = output;
    g_setenv("TMPDIR", folder, TRUE); /* the one place known to have room, and to be writable */
    static json_int_t limit_bytes;
    limit_bytes = json_integer_at(command, "memory_bytes");
    pthread_t guard;
    start_thread(&guard, guard_memory, &limit_bytes);
    job.will_sync = json_is_true(json_object_get(command, "will_sync"));
    job.runtime.threads = (int)json_integer_at(command, "threads");
    job.runtime.context = &(reporter){.link = link};
    job.runtime.on_progress = report_progress;
    job.runtime.on_cost = report_cost;
    stemd_error error;
    send_answer(link, separate(&job, &error), &error, folder);
}

void job_process_run(channel *link)
{
    json_auto_t *command = channel_receive(link, -1);
    if (!command)
        return;
    job_request request = job_request_from_json(json_object_get(command, "request"));
    g_autofree char *folder = unescape_path(command, "folder");
    g_autofree char *models_dir = unescape_path(command, "models_dir");
    char paths[STEMD_MAX_CHANNELS + 1][PATH_MAX];
    stemd_input inputs[STEMD_MAX_CHANNELS + 1] = {}; /* the melody, if any, follows the audio */
    for (size_t i = 0; i < job_input_count(&request); i++) {
        g_snprintf(paths[i], sizeof paths[i], "%s/%s", folder, job_input_name(&request, i));
        inputs[i] = (stemd_input){.path = paths[i],
                                  .name = i < request.file_count ? request.files[i] : nullptr};
    }
    separation job = {
        .inputs = inputs,
        .input_count = request.file_count,
        .melody_path = inputs[request.file_count].path,
        .limits = {.max_seconds = json_number_at(command, "max_seconds"),
                   .max_channels = (int)json_integer_at(command, "max_channels")},
        .runtime = {.models_dir = models_dir,
                    .commercial_only = json_is_true(json_object_get(command, "commercial_only"))},
    };
    stemd_error error;
    json_t *audio = nullptr;
    if (job_options(&request, &job.options, &error) == STEMD_OK &&
        separation_open(&job, &error) == STEMD_OK)
        audio = json_pack("{s:i, s:i, s:I, s:I}", "rate", job.reader.rate, "channels",
                          job.reader.channels, "frames", (json_int_t)job.reader.expected_frames,
                          "memory_bytes", (json_int_t)separation_memory(&job));
    if (send_answer(link, audio, &error, folder))
        await_separation(link, job);
    separation_close(&job);
}
