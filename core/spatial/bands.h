/* Splits wide-band audio at about 8 kHz. Nearly all the energy, and the longest echoes, lie below,
 * so the costly work runs there at a low rate, and its result then steers the band above. */
#ifndef SD_BANDS_H
#define SD_BANDS_H

#include "core/job/job.h"

/* The two STFTs have the same duration, so moving bins between them changes the rate. */
typedef struct {
    int low_rate;
    sd_stft *wide, *narrow; /* NULL when the audio is narrow enough as it is */
} sd_bands;

/* The caller frees them even on failure. With `whole`, they leave any audio as it is. */
stemd_status sd_bands_init(sd_bands *bands, sd_job *job, bool whole);
void sd_bands_free(sd_bands *bands);

typedef struct {
    sd_signal low;
    sd_signal images[STEMD_MAX_STEMS]; /* of `low`, for the caller to supply */
    sd_spectrogram wide;
} sd_split;

/* Unsplit audio gives a view of `mix`. */
stemd_status sd_bands_split(const sd_bands *bands, sd_job *job, const sd_signal *mix,
                            sd_split *split, sd_arena *arena);

/* Separates the high band, following split->images, and gives `images` of `mix` with both bands.
 * Overwrites split->wide. */
stemd_status sd_bands_join(const sd_bands *bands, sd_job *job, const sd_signal *mix,
                           const sd_split *split, int sources, sd_signal *images, sd_arena *arena);

#endif
