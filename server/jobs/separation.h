/* From input files to a folder of stems: what `stemd separate` and a server's job both do. */
#ifndef SEPARATION_H
#define SEPARATION_H

#include "server/support/json.h"
#include "stemd.h"

typedef struct {
    const stemd_input *inputs;
    size_t input_count;
    const char *melody_path; /* may be NULL */
    const char *folder;      /* must exist */
    stemd_options options;
    stemd_limits limits;
    stemd_runtime runtime; /* its melody comes from melody_path */
} separation;

/* Checks the options and the melody, and opens the audio. The caller closes `reader` either way. */
stemd_status separation_check(const separation *job, stemd_reader *reader, stemd_error *error);

/* Writes the stems, the melody if there is one, and result.json, whose content goes to *result.
 * Never replaces one of its own inputs. A process runs one separation at a time. */
stemd_status separation_run(const separation *job, json_t **result, stemd_error *error);

#endif
