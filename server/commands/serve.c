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
#include "server/jobs/models.h"
#include "server/jobs/workers.h"
#include "server/support/files.h"
#include "server/support/log.h"
#include "server/support/metrics.h"
#include "server/support/system.h"

#define MEMORY_SHARE_FOR_JOBS 0.8
#define LAST_REPLIES_SECONDS 0.5
#define DRAIN_CHECK_NANOSECONDS 20000000

static settings default_settings()
{
    return (settings){
        .listen = "127.0.0.1:8080",
        .api_keys = environment_or("STEMD_API_KEYS", nullptr),
        .webhook_secrets = environment_or("STEMD_WEBHOOK_SECRET", nullptr),
        .max_connections = 1000,
        .client_timeout = 30,
        .idle_seconds = 620, /* load balancers reuse a connection for up to 600 s */
        .keepalive_seconds = 20,
        .url_seconds = 4 * 3600,
        .data_dir = "stemd-data",
        .s3_endpoint =
            environment_or("AWS_ENDPOINT_URL_S3", environment_or("AWS_ENDPOINT_URL", nullptr)),
        .s3_region =
            environment_or("AWS_REGION", environment_or("AWS_DEFAULT_REGION", "us-east-1")),
        .retention_seconds = 24 * 3600,
        .workers = system_cores(),
        .max_queue = 1000,
        .memory_mb = (double)(int)(MEMORY_SHARE_FOR_JOBS * (double)system_memory() / MEGABYTE),
        .min_free_mb = 100,
        .max_upload_mb = 32000,
        .limits = {.max_seconds = STEMD_DEFAULT_MAX_SECONDS, .max_channels = STEMD_MAX_CHANNELS},
        .lease_seconds = 15,
        .grace_seconds = 8,
    };
}

static void read_settings(settings *s, int argc, char **argv)
{
    // clang-format off
    const flag flags[] = {
        {.name = "listen", .value_name = "HOST:PORT", .text = &s->listen,
         .help = "Where to listen; port 0 takes a free one"},
        {.name = "public-url", .value_name = "URL", .text = &s->public_url,
         .help = "Where clients reach the server; the base of the URLs that it hands out"},
        {.name = "data-dir", .value_name = "DIR", .text = &s->data_dir,
         .help = "This server's own folder"},
        {.name = "workers", .value_name = "N", .integer = &s->workers, .max = 1024,
         .help = "Jobs at a time; 0 serves the API only"},
        {.name = "threads", .value_name = "N", .integer = &s->threads, .min = 1, .max = 1024,
         .help = "Threads for all running jobs together (default: one for each worker)"},
        {.name = "database", .value_name = "URL", .text = &s->database,
         .help = "postgresql://... in place of SQLite"},
        {.name = "storage", .value_name = "URL", .text = &s->storage,
         .help = "s3://BUCKET/PREFIX, or a folder, for uploads and stems"},
        {.name = "s3-endpoint", .value_name = "URL", .text = &s->s3_endpoint,
         .help = "An S3 service other than Amazon's"},
        {.name = "s3-region", .value_name = "NAME", .text = &s->s3_region,
         .help = "The bucket's region"},
        {.name = "models-dir", .value_name = "DIR", .text = &s->models_dir,
         .help = "The folder of pulled and further models"},
        {.name = "commercial-only", .on = &s->commercial_only,
         .help = "Use only models whose terms allow commercial use"},
        {.name = "open", .on = &s->open, .help = "Serve other machines without API keys"},
        {.name = "cors-origins", .value_name = "LIST", .text = &s->cors_origins,
         .help = "Origins of web pages that may use the API"},
        {.name = "allowed-hosts", .value_name = "LIST", .text = &s->allowed_hosts,
         .help = "Further names by which a server without keys may be reached"},
        {.name = "allowed-urls", .value_name = "LIST", .text = &s->allowed_urls,
         .help = "The only URL prefixes that the fields url and webhook may use"},
        {.name = "url-seconds", .value_name = "S", .number = &s->url_seconds, .min = 1, .max = 1e8,
         .help = "How long signed URLs last"},
        {.name = "retention-seconds", .value_name = "S", .number = &s->retention_seconds, .min = 1,
         .max = 1e10, .help = "How long a finished job is kept"},
        {.name = "max-queue", .value_name = "N", .integer = &s->max_queue, .min = 1, .max = 1e6,
         .help = "Waiting jobs, past which uploads get 429"},
        {.name = "max-upload-mb", .value_name = "MB", .number = &s->max_upload_mb, .min = 0.001,
         .max = 1e8, .help = "Refuse larger requests"},
        {.name = "max-seconds", .value_name = "S", .number = &s->limits.max_seconds, .min = 0.001,
         .max = 1e9, .help = "Refuse longer audio"},
        {.name = "max-channels", .value_name = "N", .integer = &s->limits.max_channels, .min = 1,
         .max = STEMD_MAX_CHANNELS, .help = "Refuse audio with more channels"},
        {.name = "max-job-seconds", .value_name = "S", .number = &s->max_job_seconds, .min = 0.1,
         .max = 1e9,
         .help = "Fail a job that runs longer (default: an hour, and 30 times its audio's length)"},
        {.name = "memory-mb", .value_name = "MB", .number = &s->memory_mb, .min = 1, .max = 1e9,
         .help = "Memory for all running jobs together"},
        {.name = "min-free-mb", .value_name = "MB", .number = &s->min_free_mb, .max = 1e9,
         .help = "Disk space to leave free"},
        {.name = "max-connections", .value_name = "N", .integer = &s->max_connections, .min = 4,
         .max = 20000, .help = "Client connections at a time"},
        {.name = "client-timeout", .value_name = "S", .number = &s->client_timeout, .min = 1,
         .max = 86400, .help = "Drop a client that stalls for this long"},
        {.name = "idle-seconds", .value_name = "S", .number = &s->idle_seconds, .min = 1,
         .max = 86400, .help = "Keep a connection open this long between requests"},
        {.name = "keepalive-seconds", .value_name = "S", .number = &s->keepalive_seconds,
         .min = 0.1, .max = 1e9,
         .help = "Begin a reply that has waited this long for its job, so that proxies hold on"},
        {.name = "lease-seconds", .value_name = "S", .number = &s->lease_seconds, .min = 1,
         .max = 86400, .help = "How long until a dead replica's jobs run elsewhere"},
        {.name = "drain-seconds", .value_name = "S", .number = &s->drain_seconds, .max = 86400,
         .help = "After SIGTERM, keep serving at least this long, for a load balancer"},
        {.name = "grace-seconds", .value_name = "S", .number = &s->grace_seconds, .max = 86400,
         .help = "After SIGTERM, how long jobs and requests get to finish"},
        {},
    };
    // clang-format on
    const command_line line = {
        .usage = "stemd serve [options]",
        .summary =
            "Runs the HTTP service. Every option is also an environment variable: STEMD_LISTEN,\n"
            "STEMD_DATA_DIR and so on. API keys come from STEMD_API_KEYS, comma-separated, and "
            "the\n"
            "key that signs webhooks from STEMD_WEBHOOK_SECRET.",
        .flags = flags,
        .from_environment = true};
    arguments_parse(&line, argc, argv, nullptr);
    if (s->threads == 0)
        s->threads = MIN(s->workers, system_cores());
    if (s->models_dir && !g_file_test(s->models_dir, G_FILE_TEST_IS_DIR))
        arguments_fail(&line, "--models-dir %s is not a folder", s->models_dir);
    if (!s->models_dir)
        s->models_dir = models_default_folder();
}

/* Threads inherit the blocked signals, which leaves them to sigwait. */
static void prepare_process(sigset_t *stop_signals)
{
    sigemptyset(stop_signals);
    sigaddset(stop_signals, SIGINT);
    sigaddset(stop_signals, SIGTERM);
    pthread_sigmask(SIG_BLOCK, stop_signals, nullptr);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    umask(S_IRWXG | S_IRWXO);
    mallopt(M_ARENA_MAX, 2); /* with a thread per connection, more arenas would waste memory */
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0)
        setrlimit(RLIMIT_NOFILE,
                  &(struct rlimit){.rlim_cur = files.rlim_max, .rlim_max = files.rlim_max});
}

/* So that slow clients are evicted before descriptors run out, when nobody could be accepted. A
 * connection may also hold a file, or three descriptors for a transfer by libcurl, or both. */
static void fit_connections(settings *config)
{
    enum { PER_CONNECTION = 5, PER_WORKER = 6, OTHERS = 320 };
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) != 0)
        return;
    double room = ((double)files.rlim_cur - OTHERS - PER_WORKER * config->workers) / PER_CONNECTION;
    if (room >= config->max_connections)
        return;
    config->max_connections = (int)MAX(room, 4);
    log_event("warning", "connections_limited", "{s:i, s:s}", "max_connections",
              config->max_connections, "detail", "raise the limit on open files (ulimit -n)");
}

/* Serves on until the jobs here are done, the grace is up, or a second signal comes. Returns what
 * is left of the grace. */
static double drain(service *jobs, const api *http, const sigset_t *stop_signals)
{
    const settings *config = jobs->config;
    jobs->draining = true;
    log_event("info", "draining", "{s:i}", "running", workers_busy(jobs->workers));
    const struct timespec interval = {.tv_nsec = DRAIN_CHECK_NANOSECONDS};
    double started = monotonic_seconds();
    do {
        double elapsed = monotonic_seconds() - started;
        bool awaiting_other_replicas = jobs->queue.db->shared && api_synchronous_callers(http) > 0;
        bool idle = workers_are_idle(jobs->workers) && !awaiting_other_replicas;
        if (elapsed >= config->drain_seconds && (idle || elapsed >= config->grace_seconds))
            return config->grace_seconds - elapsed;
    } while (sigtimedwait(stop_signals, nullptr, &interval) < 0);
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
    fit_connections(&config);
    metrics_start();

    failure why;
    api *http = api_open(&config, &why);
    if (!http)
        return fail_to_start(&why);
    service *jobs = service_open(&config, &why);
    bool serving = jobs && api_start(http, jobs, &why);
    double grace_left = 0;
    if (serving) {
        while (sigwaitinfo(&stop_signals, nullptr) < 0) {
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
