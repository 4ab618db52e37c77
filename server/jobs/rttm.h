/* Who spoke when, as the SPEAKER lines of NIST's Rich Transcription Time Marked format. */
#ifndef RTTM_H
#define RTTM_H

#include <stdio.h>

#include "stemd.h"

/* The recording is named after `first_input`, and each speaker after their stem. */
stemd_status rttm_write(const char *path, const stemd_result *result,
                        const stemd_input *first_input, stemd_error *error);

/* Converts a file that rttm_write made. */
stemd_status rttm_print_json(const char *path, FILE *json, stemd_error *error);

#endif
