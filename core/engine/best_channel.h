/* output=mono: each stem at the microphone where it has the largest share of what is heard. */
#ifndef SD_BEST_CHANNEL_H
#define SD_BEST_CHANNEL_H

#include "core/dsp/signal.h"

/* Zero-initialise. The energies are of all blocks so far. */
typedef struct {
    double heard[STEMD_MAX_MICROPHONES], own[STEMD_MAX_IMAGES][STEMD_MAX_MICROPHONES];
    int chosen[STEMD_MAX_IMAGES];
    bool has_chosen;
} sd_best_channels;

/* Narrows each of the `count` images of `mix` to one channel. */
void sd_keep_best_channels(sd_best_channels *best, sd_pool *pool, const sd_signal *mix,
                           sd_signal *images, int count);

#endif
