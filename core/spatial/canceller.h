/* Cancels bleed between close microphones whose sources move, as an echo canceller would.
 *
 * The bleed from each other source is that source's cleaned track through a convolutive transfer
 * function: a filter over past frames in each bin of a short STFT. The filter is fitted by weighted
 * least squares, each point weighted by the inverse variance of the track's own source, so that
 * overlapping talk hardly disturbs it. A fixed filter comes first. A correction to it is then
 * fitted four times a second to the statistics nearby, under a prior whose width is what the fixed
 * filter missed: where nothing moves, the correction stays near zero. */
#ifndef SD_CANCELLER_H
#define SD_CANCELLER_H

#include "core/base/context.h"
#include "core/dsp/stft.h"

enum { SD_MAX_REFERENCES = 4 };

typedef struct {
    sd_stft_shape stft;
    size_t fixed_bins, tracked_bins; /* how far up each kind of filter goes */
    int references;
    int reference[STEMD_MAX_MICROPHONES][SD_MAX_REFERENCES]; /* the tracks that leak into each */
} sd_canceller_settings;

/* Channel k of `estimates` is a first estimate of source k at microphone k of `mix`, and the
 * microphones' gains are such that bleed is as strong both ways. Fills `out` with second estimates,
 * which above the fixed bins are the first. If it has fewer channels, the rest are only references.
 */
stemd_status sd_cancel_bleed(const sd_context *context, const sd_canceller_settings *settings,
                             const sd_signal *mix, const sd_signal *estimates,
                             const sd_signal *out);

#endif
