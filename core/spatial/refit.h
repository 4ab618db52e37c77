/* Projection back without W: the filters from separated sources to each microphone that best
 * rebuild the recording, by least squares. Unlike inverting W it cannot amplify errors. */
#ifndef SD_REFIT_H
#define SD_REFIT_H

#include "core/base/context.h"
#include "core/dsp/stft.h"

/* Fills an image for each channel of `sources`. The STFT's window bounds the filters' length. */
stemd_status sd_refit_images(const sd_context *context, sd_stft_shape shape, const sd_signal *mix,
                             const sd_signal *sources, sd_signal *images);

/* Fits the filters that give each of `count` images from `mix` in the lowest `bins`, and adds
 * `more` through them to it.
 */
stemd_status sd_extend_images(const sd_context *context, sd_stft_shape shape, size_t bins,
                              const sd_signal *mix, const sd_signal *more, const sd_signal *images,
                              int count);

#endif
