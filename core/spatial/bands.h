/* Splits wide-band audio at about 8 kHz. Nearly all the energy, and the longest echoes, lie below,
 * so the costly work runs there at a low rate, and its result then steers the band above. */
#ifndef SD_BANDS_H
#define SD_BANDS_H

#include "core/base/context.h"
#include "core/dsp/stft.h"

typedef struct {
    int low_rate;
    size_t wide_size; /* of the STFT at the full rate; 0 when the audio is narrow enough as it is */
} sd_band_split;

sd_band_split sd_band_split_at(int rate);

/* The two STFTs have the same duration, so moving bins between them changes the rate. */
typedef struct {
    sd_stft *wide, *narrow;
    sd_spectrogram spectra; /* from the wide one */
    sd_arena arena;
} sd_bands;

/* Gives `low`, which belongs to `bands`. They start zeroed, and must be freed even on failure. */
stemd_status sd_bands_split(sd_bands *bands, const sd_context *context, const sd_band_split *split,
                            const sd_signal *mix, sd_signal *low);

/* Demixes the high band, following `low_images`, and fills `images` of `mix` with both bands. */
stemd_status sd_bands_join(sd_bands *bands, const sd_context *context, const sd_signal *mix,
                           const sd_signal *low_images, int sources, int iterations,
                           sd_signal *images);
void sd_bands_free(sd_bands *bands);

#endif
