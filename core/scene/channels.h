/* How a recording's channels relate to each other. */
#ifndef SD_CHANNELS_H
#define SD_CHANNELS_H

#include "core/dsp/stft.h"

typedef struct {
    int dead_channel, independent; /* as in sd_scene */
    double top_hz;
    /* From 0 to 1: how much of the difference between channels is a steady inter-channel phase
     * difference. Spaced microphones have much of that; a mixing desk's pan pots make none. */
    double phase_difference;
} sd_channel_relations;

/* False when out of memory. */
bool sd_relate_channels(sd_pool *pool, const sd_signal *mix, int rate,
                        sd_channel_relations *relations);

#endif
