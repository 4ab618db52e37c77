/* This process's Prometheus metrics. */
#ifndef METRICS_H
#define METRICS_H

typedef enum {
    METRIC_QUEUE_DEPTH,
    METRIC_JOBS_RUNNING,
    METRIC_WORKERS,
    METRIC_WORKERS_BUSY,
    METRIC_CONNECTIONS,
    METRIC_READY,
    METRIC_JOBS_FINISHED,
    METRIC_JOB_FAILURES,
    METRIC_JOB_RETRIES,
    METRIC_WEBHOOKS,
    METRIC_JOB_SECONDS,
    METRIC_QUEUE_SECONDS,
    METRIC_STAGE_SECONDS,
    METRIC_REQUESTS,
    METRIC_REQUEST_SECONDS,
    METRIC_COUNT
} metric;

/* Sets the counters to zero: a rate misses the first event of a series that was absent before. */
void metrics_start();

/* Sets a gauge, adds to a counter, or observes in a histogram. `label` is the value of the
 * metric's one label, or nullptr if it has none; it must come from a small set, and not from users.
 */
void metrics_record(metric which, const char *label, double value);

/* The text exposition format. The caller frees it. */
char *metrics_render();

#endif
