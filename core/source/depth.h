/* How well images are separated, judged without their true sources.
 *
 * Sources are sparse, so at many points one is far above the rest. What the others hold there is
 * what they have of it, and so the usual ratio is the depth to which it was cancelled. */
#ifndef SD_DEPTH_H
#define SD_DEPTH_H

#include "core/dsp/stft.h"

/* In dB. Looks at a sample of the frames of `count` images. False when out of memory. */
bool sd_separation_depth(sd_pool *pool, int rate, const sd_signal *images, int count,
                         double *depth);

#endif
