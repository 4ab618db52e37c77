/* The loudest few seconds of each channel of a recording of any length, end to end. Whoever has a
 * microphone of their own is heard in them, however seldom they speak. */
#ifndef SD_DIGEST_H
#define SD_DIGEST_H

#include "core/dsp/signal.h"

enum { SD_DIGEST_EXCERPTS = 4 }; /* for each channel */

typedef struct {
    size_t excerpt; /* samples */
    sd_signal kept; /* SD_DIGEST_EXCERPTS for each channel in turn, each with all channels */
    double loudness[STEMD_MAX_CHANNELS][SD_DIGEST_EXCERPTS];
} sd_digest;

/* Check arena->failed. */
void sd_digest_init(sd_digest *digest, int channels, int rate, sd_arena *arena);

/* Considers each excerpt of `part`. Give whole excerpts, except at the recording's end. */
void sd_digest_add(sd_digest *digest, const sd_signal *part);

#endif
