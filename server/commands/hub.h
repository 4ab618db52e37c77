/* Downloads a file from Hugging Face, or from the hub that HF_ENDPOINT names. */
#ifndef HUB_H
#define HUB_H

#include "stemd.h"

typedef struct {
    const char *repository, *file;
    const char *path; /* to write; on failure the caller removes it */
    void (*on_progress)(void *context, const char *file, double fraction);
    bool (*is_cancelled)(void *context);
    void *context;
} hub_request;

/* Succeeds only if the file has the size and the SHA-256 that the hub states. */
stemd_status hub_download(const hub_request *request, stemd_error *error);

#endif
