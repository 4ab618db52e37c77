/* Turns an upload that lies in a scratch folder into a queued job. */
#ifndef SUBMIT_H
#define SUBMIT_H

#include "server/jobs/service.h"

/* Audio that has yet to be fetched, which is not done for a repeated request. */
typedef struct {
    const GPtrArray *urls; /* nullptr if there is none */
    /* Adds the files to the submission. */
    bool (*fetch)(void *context, failure *why);
    void *context;
} remote_audio;

typedef struct {
    const char *owner;
    const char *idempotency_key; /* may be nullptr */
    job_request request;
    remote_audio remote;
    const char *folder;
    int64_t bytes; /* of all its files */
    uint32_t crc;  /* likewise */
} submission;

/* Fails unless `bytes` more would fit on the disk. */
bool submit_check_disk(const service *self, int64_t bytes, failure *why);
/* Before the upload: fails if the queue is full, or `bytes` would not fit on the disk. */
bool submit_check_room(const service *self, const char *owner, const char *idempotency_key,
                       int64_t bytes, failure *why);

/* Returns the job, as queue_get gives it, once it and its inputs are on disk. *repeated says that
 * the idempotency key named a job that was there already. */
job_record *submit_job(service *self, const submission *upload, bool *repeated, failure *why);

#endif
