/* Mixture consistency: makes estimated images add up to the recording. What they miss goes to
 * whichever is loud at that point, and steady noise that demixing amplified, which cancels between
 * them, is taken out. */
#ifndef SD_CONSISTENCY_H
#define SD_CONSISTENCY_H

#include "core/base/context.h"
#include "core/dsp/stft.h"

/* Afterwards images[0..count) add up to `mix`. The STFT should be short. */
stemd_status sd_enforce_consistency(const sd_context *context, sd_stft_shape shape,
                                    const sd_signal *mix, sd_signal *images, int count);

#endif
