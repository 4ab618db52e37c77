/* One input file, read a chunk at a time: within the limits, finite, and with warnings for what is
 * amiss. */
#ifndef SD_INPUT_H
#define SD_INPUT_H

#include "core/audio/decoder.h"

enum { SD_INPUT_CHUNK = 8192 };

/* Zero-initialise, and do not move once open. */
typedef struct {
    char name[200];
    bool is_open, is_chosen; /* the second: the user chose its sound track */
    stemd_limits limits;
    sd_decoder decoder;
    stemd_warnings *warnings;
    float *samples; /* the current chunk, interleaved */
    size_t frames;  /* in the current chunk; 0 at the end */
} sd_input;

/* Opens the file and loads its first chunk, which is never empty. `track` counts from 1, or is 0
 * for the default. `limits` has no zeros; `warnings` must outlive the input. Close it afterwards,
 * even on failure. */
stemd_status sd_input_open(sd_input *input, const stemd_input *source, int track,
                           const stemd_limits *limits, stemd_warnings *warnings,
                           stemd_error *error);
stemd_status sd_input_next(sd_input *input, stemd_error *error);
/* Goes back to the first chunk. */
stemd_status sd_input_rewind(sd_input *input, stemd_error *error);
void sd_input_close(sd_input *input);

/* Weights that mix the channels of a newly opened input into one. Leaves it rewound. */
stemd_status sd_downmix_weights(sd_input *input, float weights[STEMD_MAX_CHANNELS],
                                stemd_error *error);

#endif
