/* Two cues that the published model leaves unused: a lead's pitch wavers more than a band's, and
 * its channels are in step. */
#ifndef SD_IMM_CUES_H
#define SD_IMM_CUES_H

#include "core/base/context.h"
#include "core/dsp/stft.h"

/* Fills `wavering` with `mix` less most of its steady partials. */
stemd_status sd_imm_wavering_part(const sd_context *context, int rate, const sd_signal *mix,
                                  sd_signal *wavering);

/* The unit vector of channel gains along which the harmonics of hz[frame] are strongest. Frames
 * with no positive pitch are skipped. `gains` gets one value a channel. */
void sd_imm_lead_direction(const sd_stft *stft, int rate, const sd_signal *signal, const float *hz,
                           float *gains);

#endif
