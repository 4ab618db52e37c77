/* Tells a coincident pair of microphones from a studio mix. In both, sources differ between the
 * channels by level and not by delay. But a room adds a phase difference that stays the same in
 * each narrow bin, while a pan pot puts many points at exactly one angle with none. */
#ifndef SD_COINCIDENCE_H
#define SD_COINCIDENCE_H

#include "core/dsp/stft.h"

/* `mix` is stereo. False when out of memory. */
bool sd_is_coincident_pair(const sd_signal *mix, int rate, bool *coincident);

#endif
