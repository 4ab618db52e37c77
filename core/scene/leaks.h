/* Whether one channel holds any of another's sound: a leak gives their cross-spectrum the same
 * phase in frame after frame. */
#ifndef SD_LEAKS_H
#define SD_LEAKS_H

#include "core/dsp/stft.h"

/* False only if there was enough to go on, and no such phase. With `frames`, only the marked ones
 * count, and in them only the points at which channel `from` is loud. */
bool sd_may_leak(const sd_spectrogram *x, int from, int into, const bool *frames);

/* A channel that is a weighted sum of others, as a recorder's own mix is, or -1; of two copies, the
 * quieter. `even` has channels of unit power, by these `gains`, or silent ones. */
int sd_find_mix(sd_pool *pool, const sd_signal *even, const float *gains);

#endif
