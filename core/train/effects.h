/* What a studio does to a track, which the solo recordings mostly lack. */
#ifndef SD_EFFECTS_H
#define SD_EFFECTS_H

#include "core/base/base.h"

/* Compression, doubling and an echo, each with this chance. */
void sd_add_effects(float *samples, size_t length, int rate, double chance, sd_random *random);

#endif
