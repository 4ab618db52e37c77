#include "server/jobs/health.h"

#include <fcntl.h>
#include <glib.h>
#include <math.h>
#include <sys/mman.h>
#include <unistd.h>

#include "server/support/changes.h"
#include "server/support/files.h"
#include "server/support/log.h"
#include "server/support/system.h"

#define HUNG_SECONDS 10.0
#define RETRY_SECONDS 0.5 /* at first; a failing check backs off to its usual interval */

enum { TRIAL_BYTES = 4096 };

typedef struct {
    health *all;
    pthread_t thread;
    double began;         /* the run that is under way; INFINITY between runs */
    double failing_since; /* INFINITY while it passes */
    failure why;
    unsigned long answered; /* the last of `asked` before its latest run */
} checker;

struct health {
    const service *owner;
    _Atomic json_int_t disk_elsewhere;
    pthread_mutex_t mutex; /* guards the rest */
    pthread_cond_t changed;
    bool stopping;
    unsigned long asked;
    checker checkers[CHECK_COUNT];
};

static bool write_trial(int fd, failure *why)
{
    static const char bytes[TRIAL_BYTES];
    return (fd >= 0 && write_all(fd, bytes, sizeof bytes) && fdatasync(fd) == 0) ||
           fail_errno(why, "write a trial file");
}

static bool check_disk(health *self, failure *why)
{
    if (service_spare_disk(self->owner) < 0)
        return fail_as(why, FAIL_DISK_FULL, "less than --min-free-mb is free");
    g_autofree char *path = g_build_filename(self->owner->scratch, "trial", nullptr);
    g_mkdir_with_parents(self->owner->scratch, 0700);
    int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    if (fd >= 0)
        unlink(path);
    bool written = write_trial(fd, why);
    close(fd);
    return written;
}

static bool check_database(health *self, failure *why)
{
    const service *owner = self->owner;
    bool takes_jobs = owner->config->workers > 0 && !owner->draining && health_is_good(self, why);
    json_int_t elsewhere;
    bool written =
        queue_check_in(&owner->queue, takes_jobs ? service_spare_disk(owner) : -1, &elsewhere, why);
    self->disk_elsewhere = elsewhere;
    return written;
}

/* The file is in memory, so that a fault of the disk is not taken for the store's. */
static bool check_store(health *self, failure *why)
{
    store *files = self->owner->store;
    const char *replica = self->owner->queue.replica.text;
    store_key key = job_key(replica, ATTEMPT_ALL, "trial");
    store_key folder = job_key(replica, ATTEMPT_ALL, nullptr);
    int fd = memfd_create("trial", MFD_CLOEXEC);
    g_autofree char *path = g_strdup_printf("/proc/self/fd/%d", fd);
    bool works = write_trial(fd, why) && files->put(files, key.text, path, nullptr, why) &&
                 store_has(files, key.text, why) && files->remove(files, folder.text, why);
    close(fd);
    return works;
}

static bool check_codecs(health *, failure *why)
{
    stemd_error error;
    return stemd_codecs_check(&error) == STEMD_OK ||
           fail_as(why, FAIL_LAUNCH_FAILED, "%s", error.message);
}

static const struct {
    const char *name, *reason;
    failure_code code;
    double seconds; /* between runs */
    bool (*run)(health *self, failure *why);
} checks[CHECK_COUNT] = {
    [CHECK_DISK] = {.name = "disk",
                    .reason = "the data folder cannot be written",
                    .code = FAIL_STORAGE_UNAVAILABLE,
                    .seconds = 2,
                    .run = check_disk},
    [CHECK_DATABASE] = {.name = "database",
                        .reason = "the database cannot be written",
                        .code = FAIL_DATABASE_UNAVAILABLE,
                        .seconds = 2,
                        .run = check_database},
    [CHECK_STORE] = {.name = "store",
                     .reason = "the store cannot be written",
                     .code = FAIL_STORAGE_UNAVAILABLE,
                     .seconds = 5,
                     .run = check_store},
    [CHECK_CODECS] = {.name = "codecs",
                      .reason = "FFmpeg's libraries cannot be loaded",
                      .code = FAIL_LAUNCH_FAILED,
                      .seconds = 60, /* loading them takes a twentieth of a second */
                      .run = check_codecs},
};

static void report_change(health_check which, bool passes, const failure *why)
{
    if (passes)
        log_event("info", "check_passed", "{s:s}", "check", checks[which].name);
    else
        log_event("error", "check_failed", "{s:s, s:s, s:o}", "check", checks[which].name, "code",
                  failure_name(why->code), "detail", json_from_bytes(why->message));
    changes_announce(TOPIC_WORK);
}

static void *repeat_check(void *context)
{
    checker *self = context;
    health *all = self->all;
    health_check which = (health_check)(self - all->checkers);
    pthread_mutex_lock(&all->mutex);
    for (int failures = 0; !all->stopping;) {
        unsigned long asked = all->asked;
        self->began = monotonic_seconds();
        pthread_mutex_unlock(&all->mutex);
        failure why = {};
        bool passes = checks[which].run(all, &why);
        pthread_mutex_lock(&all->mutex);
        self->failing_since = passes ? INFINITY : fmin(self->failing_since, self->began);
        self->began = INFINITY;
        self->why = why;
        self->answered = asked;
        pthread_cond_broadcast(&all->changed);
        if (passes != (failures == 0))
            report_change(which, passes, &why);
        double usual = checks[which].seconds;
        struct timespec next =
            deadline_in(passes ? usual : backoff_seconds(RETRY_SECONDS, failures, usual));
        failures = passes ? 0 : failures + 1;
        while (!all->stopping && all->asked == asked &&
               pthread_cond_clockwait(&all->changed, &all->mutex, CLOCK_MONOTONIC, &next) == 0) {
        }
    }
    pthread_mutex_unlock(&all->mutex);
    return nullptr;
}

/* Negative while the check passes. */
static double seconds_failing(health *self, health_check which, failure *why)
{
    pthread_mutex_lock(&self->mutex);
    const checker *one = &self->checkers[which];
    double seconds = monotonic_seconds() - fmin(one->failing_since, one->began + HUNG_SECONDS);
    if (isfinite(one->failing_since))
        *why = one->why;
    else if (seconds >= 0)
        failure_set(why, checks[which].code, "the %s does not answer", checks[which].name);
    pthread_mutex_unlock(&self->mutex);
    return seconds;
}

bool health_passes(health *self, health_check which, failure *why)
{
    return seconds_failing(self, which, why) < 0;
}

bool health_is_good(health *self, failure *why)
{
    for (health_check which = 0; which < CHECK_COUNT; which++) {
        failure found = {};
        if (!health_passes(self, which, &found))
            return fail_as(why, checks[which].code, "%s%s", checks[which].reason,
                           found.code == FAIL_DISK_FULL ? ": its disk is full" : "");
    }
    return true;
}

static void await_answers(health *self, unsigned long asked)
{
    struct timespec deadline = deadline_in(2 * HUNG_SECONDS); /* a run may be under way already */
    pthread_mutex_lock(&self->mutex);
    for (const checker *one = self->checkers; one < self->checkers + CHECK_COUNT; one++)
        while (one->answered < asked && pthread_cond_clockwait(&self->changed, &self->mutex,
                                                               CLOCK_MONOTONIC, &deadline) == 0) {
        }
    pthread_mutex_unlock(&self->mutex);
}

bool health_recheck(health *self, failure *why)
{
    pthread_mutex_lock(&self->mutex);
    unsigned long asked = ++self->asked;
    pthread_cond_broadcast(&self->changed);
    pthread_mutex_unlock(&self->mutex);
    await_answers(self, asked);
    return health_is_good(self, why);
}

/* Hours of work are not thrown away for a short outage, or one that all replicas share. Without the
 * database nothing can be handed back, and the leases lapse by themselves. */
bool health_needs_relief(health *self)
{
    failure why;
    return self->disk_elsewhere >= 0 &&
           fmax(seconds_failing(self, CHECK_DISK, &why), seconds_failing(self, CHECK_STORE, &why)) >
               self->owner->config->lease_seconds;
}

int64_t health_disk_elsewhere(health *self)
{
    return self->disk_elsewhere;
}

health *health_start(const service *owner)
{
    health *self = g_new(health, 1);
    *self = (health){.owner = owner,
                     .disk_elsewhere = -1,
                     .mutex = PTHREAD_MUTEX_INITIALIZER,
                     .changed = PTHREAD_COND_INITIALIZER,
                     .asked = 1};
    for (checker *one = self->checkers; one < self->checkers + CHECK_COUNT; one++)
        *one = (checker){.all = self, .began = INFINITY, .failing_since = INFINITY};
    for (checker *one = self->checkers; one < self->checkers + CHECK_COUNT; one++)
        start_thread(&one->thread, repeat_check, one);
    await_answers(self, 1);
    return self;
}

void health_stop(health *self)
{
    pthread_mutex_lock(&self->mutex);
    self->stopping = true;
    pthread_cond_broadcast(&self->changed);
    pthread_mutex_unlock(&self->mutex);
    for (checker *one = self->checkers; one < self->checkers + CHECK_COUNT; one++)
        pthread_join(one->thread, nullptr);
    g_free(self);
}
