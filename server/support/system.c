#include "server/support/system.h"

#include <glib.h>
#include <malloc.h>
#include <math.h>
#include <sched.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#define CGROUP_ROOT "/sys/fs/cgroup"

const char *environment_or(const char *name, const char *fallback)
{
    const char *value = getenv(name);
    return value && *value ? value : fallback;
}

double monotonic_seconds()
{
    return (double)g_get_monotonic_time() / G_USEC_PER_SEC;
}

void sleep_seconds(double seconds)
{
    g_usleep((gulong)(seconds * G_USEC_PER_SEC));
}

struct timespec deadline_in(double seconds)
{
    double whole, part = modf(monotonic_seconds() + seconds, &whole);
    return (struct timespec){.tv_sec = (time_t)whole, .tv_nsec = (long)(part * 1e9)};
}

double backoff_seconds(double first, int failures, double most)
{
    return fmin(ldexp(first, failures), most) * g_random_double_range(1, 1.25);
}

void start_thread(pthread_t *thread, void *(*run)(void *), void *context)
{
    int error = pthread_create(thread, nullptr, run, context);
    if (error)
        g_error("cannot start a thread: %s", strerror(error));
}

double seconds_left(double elapsed, double fraction)
{
    return elapsed < 0.2 || fraction <= 0 ? -1 : elapsed * (1 - fraction) / fraction;
}

void system_keep_heap(size_t bytes)
{
    mallopt(M_MMAP_MAX, 0);
    mallopt(M_TRIM_THRESHOLD, -1);
    /* This only moves the heap's end: no page is touched. */
    char *room = malloc(bytes);
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    if (room)
        madvise(room + (-(uintptr_t)room & (page - 1)), bytes - page, MADV_HUGEPAGE);
    free(room);
}

static double read_limit(const char *mount, const char *group, const char *file)
{
    g_autofree char *path = g_build_filename(mount, group, file, nullptr);
    g_autofree char *text = nullptr;
    if (!g_file_get_contents(path, &text, nullptr, nullptr))
        return INFINITY;
    char *rest;
    double limit = strtod(text, &rest), period = fmax(strtod(rest, nullptr), 1);
    return limit > 0 ? limit / period : INFINITY; /* "max" and -1 both mean no limit */
}

double cgroup_limit(const char *mount, const char *group, const char *file)
{
    char path[PATH_MAX];
    g_strlcpy(path, group, sizeof path);
    double lowest = read_limit(mount, path, file);
    for (char *slash; (slash = strrchr(path, '/'));) {
        *slash = '\0';
        lowest = fmin(lowest, read_limit(mount, path, file));
    }
    return lowest;
}

/* `controller` is a version 1 hierarchy, or "" for the single hierarchy of version 2. */
static double own_limit(const char *controller, const char *file)
{
    g_autofree char *text = nullptr;
    if (!g_file_get_contents("/proc/self/cgroup", &text, nullptr, nullptr))
        return INFINITY;
    g_autofree char *mount = g_build_filename(CGROUP_ROOT, controller, nullptr);
    g_auto(GStrv) lines = g_strsplit(text, "\n", -1);
    for (char **line = lines; *line; line++) {
        g_auto(GStrv) fields = g_strsplit(*line, ":", 3);
        if (g_strv_length(fields) != 3)
            continue;
        g_auto(GStrv) names = g_strsplit(fields[1], ",", -1);
        if (*controller ? g_strv_contains((const char *const *)names, controller) : !*names)
            return cgroup_limit(mount, fields[2], file);
    }
    return INFINITY;
}

int system_cores()
{
    cpu_set_t cpus;
    double cores = sched_getaffinity(0, sizeof cpus, &cpus) == 0 ? CPU_COUNT(&cpus) : 1;
    cores = fmin(cores, own_limit("", "cpu.max"));
    double quota = own_limit("cpu", "cpu.cfs_quota_us");
    if (isfinite(quota))
        cores = fmin(cores, quota / own_limit("cpu", "cpu.cfs_period_us"));
    return (int)fmax(1, ceil(cores));
}

int64_t system_memory()
{
    double physical = (double)sysconf(_SC_PHYS_PAGES) * (double)sysconf(_SC_PAGESIZE);
    return (int64_t)fmin(
        physical, fmin(own_limit("", "memory.max"), own_limit("memory", "memory.limit_in_bytes")));
}
