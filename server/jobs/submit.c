#include "server/jobs/submit.h"

#include <glib.h>
#include <inttypes.h>

#include "server/jobs/job_process.h"
#include "server/jobs/workers.h"
#include "server/support/files.h"

#define PROBE_SECONDS 120.0
/* For audio that does not state its length: 64 kbit/s, which errs towards long. */
#define GUESSED_BYTES_PER_SECOND 8000.0

static bool fail_queue_full(const service *self, failure *why)
{
    return fail_as(why, FAIL_QUEUE_FULL,
                   "the queue of %d jobs, or your share of it, is full; try again later",
                   self->config->max_queue);
}

/* Leaves *job alone if `key` is nullptr. */
static bool find_by_key(const service *self, const char *owner, const char *key, job_record **job,
                        failure *why)
{
    return !key || queue_find_key(&self->queue, owner, key, job, why);
}

/* Uploads stop well before the reserve at which running jobs would be ended. */
bool submit_check_disk(const service *self, int64_t bytes, failure *why)
{
    return bytes <= service_spare_disk(self) - (int64_t)(self->config->min_free_mb * MEGABYTE) ||
           fail_as(why, FAIL_DISK_FULL, "the server has too little disk space for this job");
}

bool submit_check_room(const service *self, const char *owner, const char *idempotency_key,
                       int64_t bytes, failure *why)
{
    if (!submit_check_disk(self, bytes, why))
        return false;
    /* In this order, to find a concurrent duplicate of this request that fills the queue. */
    int room = queue_has_room(&self->queue, owner, why);
    g_autoptr(job_record) earlier = nullptr;
    return room >= 0 && find_by_key(self, owner, idempotency_key, &earlier, why) &&
           (earlier || room || fail_queue_full(self, why));
}

static json_t *probe(service *self, const submission *upload, channel *process, failure *why)
{
    json_auto_t *command = job_open_command(self->config, &upload->request, upload->folder);
    turnstile_enter(self->probes, upload->owner);
    json_t *audio =
        launcher_run(self->launcher, process,
                     &(job_call){.command = command, .timeout_seconds = PROBE_SECONDS}, why);
    turnstile_leave(self->probes, upload->owner);
    return audio;
}

/* An upper estimate, since `auto` has yet to choose the stems. Encoded formats are spooled as
 * floats before they are encoded, and a remote store's inputs are copied in. */
static json_int_t disk_estimate(const stemd_options *options, const submission *upload,
                                int channels, double samples)
{
    enum { MAX_NAMED_STEMS = 6 }; /* htdemucs_6s has the most */
    const stemd_option_value *sources = &options->values[STEMD_OPT_SOURCES];
    double stems = 1 + (sources->set ? sources->number : MAX(channels, MAX_NAMED_STEMS));
    if (channels > STEMD_MAX_MICROPHONES) /* only tracks, which may be stereo */
        stems = 2;
    double copies = strcmp(stemd_options_text(options, STEMD_OPT_FORMAT), "wav") == 0 ? 1 : 2;
    return upload->bytes + (json_int_t)(samples * channels * sizeof(float) * stems * copies);
}

static bool estimate_needs(service *self, const submission *upload, channel *process,
                           resources *needs, failure *why)
{
    json_auto_t *audio = probe(self, upload, process, why);
    if (!audio)
        return false;
    int rate = (int)json_integer_at(audio, "rate"),
        channels = (int)json_integer_at(audio, "channels");
    json_int_t frames = json_integer_at(audio, "frames");
    stemd_options options = {};
    stemd_error already_checked;
    job_options(&upload->request, &options, &already_checked);
    needs->seconds =
        frames ? (double)frames / rate : (double)upload->bytes / GUESSED_BYTES_PER_SECOND;
    needs->seconds = MIN(needs->seconds, self->config->limits.max_seconds);
    needs->memory_bytes = json_integer_at(audio, "memory_bytes");
    needs->disk_bytes = disk_estimate(&options, upload, channels, needs->seconds * rate);
    int64_t min_output = frames * channels * (int64_t)sizeof(float);
    return self->config->workers == 0 || (service_check_memory(self, needs->memory_bytes, why) &&
                                          submit_check_disk(self, min_output, why));
}

static bool store_inputs(const service *self, const submission *upload, const char *id,
                         failure *why)
{
    for (size_t i = 0; i < job_input_count(&upload->request); i++) {
        const char *name = job_input_name(&upload->request, i);
        g_autofree char *path = g_build_filename(upload->folder, name, nullptr);
        store_key key = job_key(id, ATTEMPT_INPUTS, name);
        if (!self->store->put(self->store, key.text, path, nullptr, why))
            return false;
    }
    return true;
}

/* Reads the job back, because a write whose reply was lost may still have applied. */
static job_record *enqueue(const service *self, const job_record *job, failure *why)
{
    fail_queue_full(self, why);
    queue_enqueue(&self->queue, job, why);
    job_record *queued;
    queue_get(&self->queue, job->id, &queued, why);
    return queued;
}

static job_record *create(service *self, const submission *upload, const char *fingerprint,
                          failure *why)
{
    if (upload->remote.urls && !upload->remote.fetch(upload->remote.context, why))
        return nullptr;
    token id = token_ordered();
    job_record job = {.id = id.text,
                      .owner = upload->owner,
                      .idempotency_key = upload->idempotency_key,
                      .fingerprint = fingerprint,
                      .request = upload->request};
    channel process = CHANNEL_CLOSED;
    bool reserved = estimate_needs(self, upload, &process, &job.needs, why) &&
                    queue_reserve(&self->queue, &job, why);
    if (reserved && workers_busy(self->workers) < self->config->workers)
        standby_offer(self->standby, id.text, &process);
    channel_close(&process);
    if (!reserved)
        return nullptr;
    job_record *created =
        store_inputs(self, upload, id.text, why) ? enqueue(self, &job, why) : nullptr;
    failure ignored;
    if (!created)
        queue_delete(&self->queue, id.text, &ignored);
    return created;
}

job_record *submit_job(service *self, const submission *upload, bool *repeated, failure *why)
{
    json_auto_t *document = job_request_to_json(&upload->request);
    const GPtrArray *urls = upload->remote.urls;
    if (urls)
        json_object_set_new(document, "urls",
                            json_from_strings((const char *const *)urls->pdata, urls->len));
    g_autofree char *request = json_dumps(document, JSON_COMPACT | JSON_SORT_KEYS);
    token fingerprint = token_sign(self->secret.text, "%s %" PRId64 " %" PRIu32, request,
                                   upload->bytes, upload->crc);
    g_autoptr(job_record) earlier = nullptr;
    if (!find_by_key(self, upload->owner, upload->idempotency_key, &earlier, why))
        return nullptr;
    job_record *created = earlier ? nullptr : create(self, upload, fingerprint.text, why);
    /* A concurrent duplicate may have taken the key in the meantime. */
    if (!created && !earlier)
        find_by_key(self, upload->owner, upload->idempotency_key, &earlier, why);
    *repeated = earlier != nullptr;
    if (!earlier)
        return created;
    if (token_matches(&fingerprint, earlier->fingerprint))
        return g_steal_pointer(&earlier);
    failure_set(why, FAIL_IDEMPOTENCY_KEY_REUSED,
                "this Idempotency-Key was used for other files or options");
    return nullptr;
}
