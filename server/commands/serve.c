/* stemd serve */
#include <glib.h>
#include <malloc.h>
#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "api/server.h"
#include "server/commands/arguments.h"
#include "server/commands/commands.h"
#include "server/jobs/workers.h"
#include "server/support/files.h"
#include "server/support/log.h"
#include "server/support/system.h"

#define MEMORY_SHARE_FOR_JOBS 0.8
#define LAST_REPLIES_SECONDS 0.5
#define DRAIN_CHECK_NANOSECONDS 20000000

static const char *environment_or(const char *name, const char *fallback)
{
    const char *value = getenv(name);
    return value && *value ? value : fallback;
}

static settings default_settings(void)
{
    return (settings){
        .listen = "127.0.0.1:8080",
        .api_keys = environment_or("STEMD_API_KEYS", NULL),
        .max_connections = 1000,
        .client_timeout = 30,
        .url_seconds = 4 * 3600,
        .data_dir = "stemd-data",
        .s3_endpoint = environment_or("AWS_ENDPOINT_URL", NULL),
        .s3_region = environment_or("AWS_REGION", "us-east-1"),
        .retention_seconds = 24 * 3600,
        .workers = system_cores(),
        .max_queue = 1000,
        .memory_mb = (double)(int)(MEMORY_SHARE_FOR_JOBS * (double)system_memory() / MEGABYTE),
        .min_free_mb = 100,
        .max_upload_mb = 32000,
        .limits = {STEMD_DEFAULT_MAX_SECONDS, STEMD_MAX_CHANNELS},
        .lease_seconds = 15,
        .grace_seconds = 8,
    };
}

static void read_settings(settings *s, int argc, char **argv)
{
    const flag flags[] = {
        {"listen", "HOST:PORT", "Where to listen; port 0 takes a free one", .text = &s->listen},
        {"data-dir", "DIR", "This server's own folder", .text = &s->data_dir},
        {"workers", "N", "Jobs at a time; 0 serves the API only", .integer = &s->workers,
         .max = 1024},
        {"threads", "N", "Threads for all running jobs together (default: one for each worker)",
         .integer = &s->threads, .min = 1, .max = 1024},
        {"database", "URL", "postgresql://... in place of SQLite", .text = &s->database},
        {"storage", "URL", "s3://BUCKET/PREFIX, or a folder, for uploads and stems",
         .text = &s->storage},
        {"s3-endpoint", "URL", "An S3 service other than Amazon's", .text = &s->s3_endpoint},
        {"s3-region", "NAME", "The bucket's region", .text = &s->s3_region},
        {"models-dir", "DIR", "A folder of further models", .text = &s->models_dir},
        {"open", NULL, "Serve other machines without API keys", .on = &s->open},
        {"cors-origins", "LIST", "Origins of web pages that may use the API",
         .text = &s->cors_origins},
        {"allowed-hosts", "LIST", "Further names by which a server without keys may be reached",
         .text = &s->allowed_hosts},
        {"url-seconds", "S", "How long signed URLs last", .number = &s->url_seconds, .min = 1,
         .max = 1e8},
        {"retention-seconds", "S", "How long a finished job is kept",
         .number = &s->retention_seconds, .min = 1, .max = 1e10},
        {"max-queue", "N", "Waiting jobs, past which uploads get 429", .integer = &s->max_queue,
         .min = 1, .max = 1e6},
        {"max-upload-mb", "MB", "Refuse larger requests", .number = &s->max_upload_mb, .min = 0.001,
         .max = 1e8},
        {"max-seconds", "S", "Refuse longer audio", .number = &s->limits.max_seconds, .min = 0.001,
         .max = 1e9},
        {"max-channels", "N", "Refuse audio with more channels", .integer = &s->limits.max_channels,
         .min = 1, .max = STEMD_MAX_CHANNELS},
        {"memory-mb", "MB", "Memory for all running jobs together", .number = &s->memory_mb,
         .min = 1, .max = 1e9},
        {"min-free-mb", "MB", "Disk space to leave free", .number = &s->min_free_mb, .max = 1e9},
        {"max-connections", "N", "Client connections at a time", .integer = &s->max_connections,
         .min = 4, .max = 20000},
        {"client-timeout", "S", "Drop a client that stalls for this long",
         .number = &s->client_timeout, .min = 1, .max = 86400},
        {"lease-seconds", "S", "How long until a dead replica's jobs run elsewhere",
         .number = &s->lease_seconds, .min = 1, .max = 86400},
        {"drain-seconds", "S",
         "After SIGTERM, keep serving at least this long, for a load balancer",
         .number = &s->drain_seconds, .max = 86400},
        {"grace-seconds", "S", "After SIGTERM, how long jobs and requests get to finish",
         .number = &s->grace_seconds, .max = 86400},
        {0},
    };
    const command_line line = {
        "stemd serve [options]",
        "Runs the HTTP service. Every option is also an environment variable: STEMD_LISTEN,\n"
        "STEMD_DATA_DIR and so on. API keys come from STEMD_API_KEYS, comma-separated.",
        flags, .from_environment = true};
    arguments_parse(&line, argc, argv, NULL);
    if (s->threads == 0)
        s->threads = MIN(s->workers, system_cores());
    if (s->models_dir && !g_file_test(s->models_dir, G_FILE_TEST_IS_DIR))
        arguments_fail(&line, "--models-dir %s is not a folder", s->models_dir);
}

/* Threads inherit the blocked signals, which leaves them to sigwait. */
static void prepare_process(sigset_t *stop_signals)
{
    sigemptyset(stop_signals);
    sigaddset(stop_signals, SIGINT);
    sigaddset(stop_signals, SIGTERM);
    pthread_sigmask(SIG_BLOCK, stop_signals, NULL);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    umask(S_IRWXG | S_IRWXO);
    mallopt(M_ARENA_MAX, 2); /* with a thread per connection, more would only hoard memory */
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
}

/* Serves on until the jobs here are done, the grace is up, or a second signal comes. Returns what
 * is left of the grace. */
static double drain(service *jobs, const api *http, const sigset_t *stop_signals)
{
    const settings *config = jobs->config;
    jobs->draining = true;
    log_event("info", "draining", "{s:i}", "running", workers_busy(jobs->workers));
    double started = monotonic_seconds();
    do {
        double elapsed = monotonic_seconds() - started;
        bool others_work_for_us = jobs->queue.db->shared && api_synchronous_callers(http) > 0;
        bool idle = workers_busy(jobs->workers) == 0 && !others_work_for_us;
        if (elapsed >= config->drain_seconds && (idle || elapsed >= config->grace_seconds))
            return config->grace_seconds - elapsed;
    } while (sigtimedwait(stop_signals, NULL, &(struct timespec){0, DRAIN_CHECK_NANOSECONDS}) < 0);
    return 0;
}

static int fail_to_start(const failure *why)
{
    fprintf(stderr, "stemd: %s\n", why->message);
    return why->code == FAIL_INVALID_SETTING ? EXIT_USAGE : EXIT_FAILURE;
}

int command_serve(int argc, char **argv)
{
    settings config = default_settings();
    read_settings(&config, argc, argv);
    sigset_t stop_signals;
    prepare_process(&stop_signals);

    failure why;
    api *http = api_open(&config, &why);
    if (!http)
        return fail_to_start(&why);
    service *jobs = service_open(&config, &why);
    bool serving = jobs && api_start(http, jobs, &why);
    double grace_left = 0;
    if (serving) {
        while (sigwaitinfo(&stop_signals, NULL) < 0) {
        }
        grace_left = drain(jobs, http, &stop_signals);
    }
    api_close(http, MAX(grace_left, LAST_REPLIES_SECONDS));
    if (jobs)
        service_close(jobs);
    if (!serving)
        return fail_to_start(&why);
    log_event("info", "stopped", "{}");
    return EXIT_SUCCESS;
}
