#include "server/support/metrics.h"

#include <glib.h>
#include <math.h>
#include <pthread.h>

#include "server/support/failure.h"
#include "server/support/lists.h"

typedef enum { GAUGE, COUNTER, HISTOGRAM } metric_type;

// clang-format off
static const struct {
    const char *name;
    metric_type type;
    const char *label, *help;
    const char *values; /* of a counter's label, beyond those that the failure codes give */
} families[METRIC_COUNT] = {
    [METRIC_QUEUE_DEPTH] = {.name = "queue_depth", .type = GAUGE,
        .help = "Jobs waiting, over all replicas."},
    [METRIC_JOBS_RUNNING] = {.name = "jobs_running", .type = GAUGE,
        .help = "Jobs running, over all replicas."},
    [METRIC_WORKERS] = {.name = "workers", .type = GAUGE, .help = "Workers of this replica."},
    [METRIC_WORKERS_BUSY] = {.name = "workers_busy", .type = GAUGE,
        .help = "Jobs running on this replica."},
    [METRIC_CONNECTIONS] = {.name = "http_connections", .type = GAUGE,
        .help = "Open client connections."},
    [METRIC_READY] = {.name = "ready", .type = GAUGE, .help = "1 if every health check passes."},
    [METRIC_JOBS_FINISHED] = {.name = "jobs_finished_total", .type = COUNTER, .label = "status",
        .values = "succeeded,failed,cancelled", .help = "Jobs ended here."},
    [METRIC_JOB_FAILURES] = {.name = "job_failures_total", .type = COUNTER, .label = "code",
        .help = "Jobs failed here."},
    [METRIC_JOB_RETRIES] = {.name = "job_retries_total", .type = COUNTER, .label = "code",
        .help = "Jobs put back in the queue."},
    [METRIC_WEBHOOKS] = {.name = "webhooks_total", .type = COUNTER, .label = "outcome",
        .values = "delivered,retried,dropped", .help = "Tries at delivering a webhook."},
    [METRIC_JOB_SECONDS] = {.name = "job_duration_seconds", .type = HISTOGRAM, .label = "method",
        .help = "From claim to result."},
    [METRIC_QUEUE_SECONDS] = {.name = "queue_wait_seconds", .type = HISTOGRAM,
        .help = "From upload to claim."},
    [METRIC_STAGE_SECONDS] = {.name = "stage_duration_seconds", .type = HISTOGRAM, .label = "stage",
        .help = "A job's stages."},
    [METRIC_REQUESTS] = {.name = "http_requests_total", .type = COUNTER, .label = "status",
        .values = "200,202,204,206,304,499", .help = "Requests answered."},
    [METRIC_REQUEST_SECONDS] = {.name = "http_request_duration_seconds", .type = HISTOGRAM,
        .label = "route", .help = "From a request's headers to its reply's last byte."},
};
// clang-format on

static const double bounds[] = {0.005, 0.02, 0.1, 0.5, 2, 10, 60, 300, 1800, INFINITY};
enum { BUCKETS = G_N_ELEMENTS(bounds), MAX_SERIES = 64 };

typedef struct {
    char labels[96]; /* such as status="failed" */
    double value;
    unsigned long buckets[BUCKETS]; /* cumulative */
} series;

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static series all_series[METRIC_COUNT][MAX_SERIES];
static int series_counts[METRIC_COUNT];

void metrics_record(metric which, const char *label, double value)
{
    series wanted = {};
    if (label)
        g_snprintf(wanted.labels, sizeof wanted.labels, "%s=\"%s\"", families[which].label, label);
    pthread_mutex_lock(&mutex);
    int index = 0;
    while (index < series_counts[which] &&
           strcmp(all_series[which][index].labels, wanted.labels) != 0)
        index++;
    if (index < MAX_SERIES) {
        series *found = &all_series[which][index];
        if (index == series_counts[which]) {
            *found = wanted;
            series_counts[which]++;
        }
        found->value = families[which].type == GAUGE ? value : found->value + value;
        for (int i = 0; i < BUCKETS; i++)
            found->buckets[i] += value <= bounds[i];
    }
    pthread_mutex_unlock(&mutex);
}

void metrics_start()
{
    for (metric which = 0; which < METRIC_COUNT; which++) {
        g_auto(GStrv) values = split_list(families[which].values);
        for (char **value = values; *value; value++)
            metrics_record(which, *value, 0);
    }
    for (failure_code code = 0; code < FAIL_CODE_COUNT; code++) {
        char status[8];
        g_snprintf(status, sizeof status, "%u", failure_http_status(code));
        metrics_record(METRIC_REQUESTS, status, 0);
        metrics_record(METRIC_JOB_FAILURES, failure_name(code), 0);
        metrics_record(METRIC_JOB_RETRIES, failure_name(code), 0);
    }
}

static void render_sample(GString *out, metric which, const char *suffix, const char *labels,
                          double value)
{
    g_string_append_printf(out, "stemd_%s%s%s%s%s %.15g\n", families[which].name, suffix,
                           *labels ? "{" : "", labels, *labels ? "}" : "", value);
}

static void render_histogram(GString *out, metric which, const series *entry)
{
    for (int i = 0; i < BUCKETS; i++) {
        char bound[16] = "+Inf", labels[128];
        if (isfinite(bounds[i]))
            g_snprintf(bound, sizeof bound, "%g", bounds[i]);
        g_snprintf(labels, sizeof labels, "%s%sle=\"%s\"", entry->labels, *entry->labels ? "," : "",
                   bound);
        render_sample(out, which, "_bucket", labels, (double)entry->buckets[i]);
    }
    render_sample(out, which, "_sum", entry->labels, entry->value);
    render_sample(out, which, "_count", entry->labels, (double)entry->buckets[BUCKETS - 1]);
}

char *metrics_render()
{
    static const char *const type_names[] = {"gauge", "counter", "histogram"};
    GString *out = g_string_new(nullptr);
    pthread_mutex_lock(&mutex);
    for (metric which = 0; which < METRIC_COUNT; which++) {
        const char *name = families[which].name;
        g_string_append_printf(out, "# HELP stemd_%s %s\n# TYPE stemd_%s %s\n", name,
                               families[which].help, name, type_names[families[which].type]);
        for (int i = 0; i < series_counts[which]; i++) {
            const series *entry = &all_series[which][i];
            if (families[which].type == HISTOGRAM)
                render_histogram(out, which, entry);
            else
                render_sample(out, which, "", entry->labels, entry->value);
        }
    }
    pthread_mutex_unlock(&mutex);
    return g_string_free(out, FALSE);
}
