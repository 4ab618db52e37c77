/* Where a source seems to be: its direct sound reaches each microphone with one gain and one delay
 * at all frequencies. Echoes bury that in any single bin, but not over a run of them. */
#ifndef SD_DIRECTION_H
#define SD_DIRECTION_H

#include "core/base/base.h"
#include "core/dsp/fft.h"

/* `columns` and `steering` are bins x channels. Each of `columns` is one source's column of W^-1,
 * at unit length. Fills `steering`, also at unit length, with the best fit of gains and delays.
 * False when out of memory. */
bool sd_fit_direction(const float complex *columns, size_t bins, int channels,
                      float complex *steering);

#endif
