#include "server/support/metrics.h"

#include <glib.h>
#include <math.h>
#include <pthread.h>

typedef enum { GAUGE, COUNTER, HISTOGRAM } metric_type;

static const struct {
    const char *name;
    metric_type type;
    const char *label, *help;
} families[METRIC_COUNT] = {
    [METRIC_QUEUE_DEPTH] = {"queue_depth", GAUGE, NULL, "Jobs waiting, over all replicas."},
    [METRIC_JOBS_RUNNING] = {"jobs_running", GAUGE, NULL, "Jobs running, over all replicas."},
    [METRIC_WORKERS] = {"workers", GAUGE, NULL, "Workers of this replica."},
    [METRIC_WORKERS_BUSY] = {"workers_busy", GAUGE, NULL, "Jobs running on this replica."},
    [METRIC_CONNECTIONS] = {"http_connections", GAUGE, NULL, "Open client connections."},
    [METRIC_JOBS_FINISHED] = {"jobs_finished_total", COUNTER, "status", "Jobs ended here."},
    [METRIC_JOB_FAILURES] = {"job_failures_total", COUNTER, "code", "Jobs failed here."},
    [METRIC_JOB_RETRIES] = {"job_retries_total", COUNTER, "code", "Jobs put back in the queue."},
    [METRIC_JOB_SECONDS] = {"job_duration_seconds", HISTOGRAM, "method", "From claim to result."},
    [METRIC_QUEUE_SECONDS] = {"queue_wait_seconds", HISTOGRAM, NULL, "From upload to claim."},
    [METRIC_STAGE_SECONDS] = {"stage_duration_seconds", HISTOGRAM, "stage", "A job's stages."},
    [METRIC_REQUESTS] = {"http_requests_total", COUNTER, "status", "Requests answered."},
    [METRIC_REQUEST_SECONDS] = {"http_request_duration_seconds", HISTOGRAM, "route",
                                "From a request's headers to its reply's last byte."},
};

static const double bounds[] = {0.005, 0.02, 0.1, 0.5, 2, 10, 60, 300, 1800, INFINITY};
enum { BUCKETS = G_N_ELEMENTS(bounds), MAX_SERIES = 64 };

typedef struct {
    char labels[96]; /* such as status="failed" */
    double value;
    unsigned long at_most[BUCKETS];
} series;

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static series all_series[METRIC_COUNT][MAX_SERIES];
static int series_counts[METRIC_COUNT];

void metrics_record(metric which, const char *label, double value)
{
    series wanted = {0};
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
            found->at_most[i] += value <= bounds[i];
    }
    pthread_mutex_unlock(&mutex);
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
        render_sample(out, which, "_bucket", labels, (double)entry->at_most[i]);
    }
    render_sample(out, which, "_sum", entry->labels, entry->value);
    render_sample(out, which, "_count", entry->labels, (double)entry->at_most[BUCKETS - 1]);
}

char *metrics_render(void)
{
    static const char *const type_names[] = {"gauge", "counter", "histogram"};
    GString *out = g_string_new(NULL);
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
