/* A job: what was asked for, and how far it has got. */
#ifndef JOB_H
#define JOB_H

#include <glib.h>

#include "server/support/failure.h"
#include "server/support/json.h"

/* Owns nothing. */
typedef struct {
    const char *files[STEMD_MAX_CHANNELS]; /* the user's names for the audio */
    size_t file_count;
    bool has_melody;                /* a pitch track that steers `imm` */
    json_t *options;                /* {name: text} */
    const char *webhook, *metadata; /* may be nullptr */
} job_request;

/* The form that is stored, fingerprinted and sent to a job's process. */
json_t *job_request_to_json(const job_request *request);
/* Points into `json`. */
job_request job_request_from_json(const json_t *json);
/* The audio files, then the melody if there is one. */
size_t job_input_count(const job_request *request);
/* Its name in scratch folders and the store. Static. */
const char *job_input_name(const job_request *request, size_t index);
/* Skips an option that this version does not know, and then returns its error. */
stemd_status job_options(const job_request *request, stemd_options *options, stemd_error *error);

typedef enum {
    JOB_NO_STATUS,
    JOB_UPLOADING, /* never shown to clients */
    JOB_QUEUED,
    JOB_RUNNING,
    JOB_SUCCEEDED,
    JOB_FAILED,
    JOB_CANCELLED,
} job_status;

/* JOB_NO_STATUS has the name nullptr, and stands for any unknown one. */
const char *job_status_name(job_status status);
job_status job_status_named(const char *name);
bool job_has_ended(job_status status);

typedef struct {
    double seconds; /* of audio */
    json_int_t memory_bytes, disk_bytes;
} resources;

/* What a job may use on `threads` threads; `needs` counts one. */
json_int_t job_memory_bytes(const resources *needs, int threads);

typedef struct {
    const char *name, *key; /* for the user; in the store */
    int64_t size;
    uint32_t crc;
} stored_file;

typedef struct {
    const char *id, *owner;
    const char *idempotency_key, *fingerprint; /* may be nullptr */
    job_request request;
    resources needs;

    job_status status;
    int attempt, crashes, setbacks;
    int webhook_failures;
    int queue_position; /* from 1; 0 unless queued */
    const char *stage;  /* while running */
    double fraction;
    double eta_seconds;                                         /* NaN if unknown */
    json_int_t created_ms, started_ms, finished_ms, expires_ms; /* since 1970; 0 for not yet */
    bool expired;

    /* Once it has failed. */
    failure_code error_code;
    const char *error_message;
    /* Once it has succeeded. `result` is without its costs; see cost_log.h. */
    json_t *result;
    stored_file *files;
    size_t file_count;

    json_t *row; /* holds the strings and documents above */
} job_record;

/* From a row with the columns of schema.c. */
job_record *job_from_row(json_t *row);
/* Safe on nullptr. */
void job_free(job_record *job);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(job_record, job_free)

/* nullptr if the job made no such file. */
const stored_file *job_find_file(const job_record *job, const char *name);

#endif
