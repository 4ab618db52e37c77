#include "server/jobs/service.h"

#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "server/jobs/health.h"
#include "server/jobs/janitor.h"
#include "server/jobs/workers.h"
#include "server/support/files.h"
#include "server/support/lists.h"

enum { MAX_PROBES = 4 };

store_key job_key(const char *id, int attempt, const char *file)
{
    char folder[16] = "";
    if (attempt != ATTEMPT_ALL)
        g_snprintf(folder, sizeof folder, attempt == ATTEMPT_INPUTS ? "/in" : "/%d", attempt);
    store_key key;
    g_snprintf(key.text, sizeof key.text, "v1/%s%s%s%s", id, folder, file ? "/" : "",
               file ? file : "");
    return key;
}

char *service_scratch_folder(const service *self, failure *why)
{
    token name = token_random();
    char *path = g_build_filename(self->scratch, name.text, nullptr);
    if (g_mkdir_with_parents(path, 0700) == 0)
        return path;
    fail_errno(why, "create a scratch folder");
    g_free(path);
    return nullptr;
}

int64_t service_spare_disk(const service *self)
{
    return free_disk_bytes(self->config->data_dir) -
           (int64_t)(self->config->min_free_mb * MEGABYTE);
}

bool service_check_memory(const service *self, int64_t bytes, failure *why)
{
    double needed_mb = (double)bytes / MEGABYTE;
    return needed_mb <= self->config->memory_mb ||
           fail_as(why, FAIL_LIMIT_EXCEEDED,
                   "this job may need %.0f MB of memory, and the server has %.0f MB for jobs",
                   needed_mb, self->config->memory_mb);
}

static bool lock_data_folder(service *self, failure *why)
{
    const char *folder = self->config->data_dir;
    g_autofree char *lock_path = g_build_filename(folder, "stemd.lock", nullptr);
    struct stat lock;
    if (g_mkdir_with_parents(folder, 0777) != 0 ||
        (self->lock_fd = open(lock_path, O_RDWR | O_CREAT | O_CLOEXEC, 0666)) < 0 ||
        fstat(self->lock_fd, &lock) != 0)
        return fail_as(why, FAIL_INVALID_SETTING, "cannot use the data folder %s: %s", folder,
                       strerror(errno));
    if (flock(self->lock_fd, LOCK_EX | LOCK_NB) != 0)
        return fail_as(why, FAIL_INVALID_SETTING,
                       "another stemd is using the data folder %s; give each its own --data-dir",
                       folder);
    self->queue.replica =
        token_sign(g_get_host_name(), "%ju:%ju", (uintmax_t)lock.st_dev, (uintmax_t)lock.st_ino);
    g_autofree char *absolute = g_canonicalize_filename(folder, nullptr);
    self->scratch = g_build_filename(absolute, "stemd-scratch", nullptr);
    remove_tree(self->scratch);
    return true;
}

static bool open_queue(service *self, failure *why)
{
    const settings *config = self->config;
    g_autofree char *path = g_build_filename(config->data_dir, "stemd.db", nullptr);
    self->queue.db =
        config->database ? postgres_open(config->database, why) : sqlite_open(path, why);
    self->queue.lease_ms = (json_int_t)(config->lease_seconds * 1000);
    self->queue.retention_ms = (json_int_t)(config->retention_seconds * 1000);
    self->queue.max_queued = config->max_queue;
    g_auto(GStrv) keys = split_list(config->api_keys);
    self->queue.owner_count = (int)MAX(g_strv_length(keys), 1);
    return self->queue.db && queue_prepare(&self->queue, &self->secret, why) &&
           queue_abandon_own(&self->queue, why);
}

static store *open_named_store(const settings *config, failure *why)
{
    g_autofree char *own = g_build_filename(config->data_dir, "stemd-store", nullptr);
    const char *url = config->storage ? config->storage : own;
    if (g_str_has_prefix(url, "s3://"))
        return s3_store_open(&(s3_settings){.url = url,
                                            .endpoint = config->s3_endpoint,
                                            .region = config->s3_region},
                             why);
    g_autofree char *from_url = g_filename_from_uri(url, nullptr, nullptr);
    if (from_url || !strstr(url, "://"))
        return folder_store_open(from_url ? from_url : url, why);
    failure_set(why, FAIL_INVALID_SETTING,
                "--storage takes s3://BUCKET, file:///FOLDER or a folder");
    return nullptr;
}

/* Replicas that share a queue and not their files would each fail the others' jobs. */
static bool open_store(service *self, failure *why)
{
    if (self->queue.db->shared && !self->config->storage)
        return fail_as(
            why, FAIL_INVALID_SETTING,
            "--database needs --storage too: an S3 bucket, or a folder that every replica "
            "sees");
    self->store = open_named_store(self->config, why);
    return self->store != nullptr;
}

/* A store that has never worked is most likely set wrongly. A full one is not, and its jobs can be
 * deleted only by a server that runs. */
static bool start_checks(service *self, failure *why)
{
    self->health = health_start(self);
    return health_passes(self->health, CHECK_STORE, why) || why->code == FAIL_DISK_FULL;
}

service *service_open(const settings *config, failure *why)
{
    service *self = g_new0(service, 1);
    self->config = config;
    self->standby = g_new0(standby, 1);
    self->lock_fd = -1;
    self->probes = turnstile_new(MAX_PROBES);
    self->holds = holds_new(&self->queue);
    self->models.folder = config->models_dir;
    if (!lock_data_folder(self, why) || !(self->launcher = launcher_open(why)) ||
        !open_queue(self, why) || !open_store(self, why) || !start_checks(self, why)) {
        service_close(self);
        return nullptr;
    }
    self->janitor = janitor_start(self);
    self->workers = workers_start(self);
    return self;
}

void service_close(service *self)
{
    self->draining = true;
    if (self->workers)
        workers_stop(self->workers);
    if (self->janitor)
        janitor_stop(self->janitor);
    if (self->health)
        health_stop(self->health);
    models_clear(&self->models);
    holds_free(self->holds);
    turnstile_free(self->probes);
    standby_expire(self->standby, 0);
    g_free(self->standby);
    if (self->launcher)
        launcher_close(self->launcher);
    if (self->store)
        self->store->close(self->store);
    if (self->queue.db)
        self->queue.db->close(self->queue.db);
    close(self->lock_fd);
    g_free(self->scratch);
    g_free(self);
}
