/* From input files to a folder of stems: what `stemd separate` and a server's job both do. */
#ifndef SEPARATION_H
#define SEPARATION_H

#include "server/support/json.h"
#include "stemd.h"

typedef struct {
    const stemd_input *inputs;
    size_t input_count;
    const char *melody_path; /* may be nullptr */
    const char *folder;      /* must exist */
    stemd_options options;
    stemd_limits limits;
    stemd_runtime runtime;
    /* Unless nullptr, an object whose keys are the only files in the folder that may be replaced.
     */
    const json_t *replaceable;
    bool will_sync; /* the caller flushes the stems to the disk afterwards */

    /* Start as zero. */
    stemd_melody melody;
    stemd_reader reader;
} separation;

/* Checks the options, reads the melody and opens the audio. Close it afterwards either way. */
stemd_status separation_open(separation *job, stemd_error *error);
/* An upper estimate of the bytes that an open job needs. */
size_t separation_memory(const separation *job);
/* Writes the stems, any sidecars, and result.json, whose content goes to *result.
 * Never replaces one of its own inputs. A process runs one separation. */
stemd_status separation_run(separation *job, json_t **result, stemd_error *error);
void separation_close(separation *job);

#endif
