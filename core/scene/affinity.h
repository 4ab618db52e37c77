/* How much each of many tracks has in common with each other one, over the whole recording. This
 * says which are worth separating together. */
#ifndef SD_AFFINITY_H
#define SD_AFFINITY_H

#include "core/dsp/stft.h"

typedef struct {
    int tracks;
    /* Magnitude-squared coherence, less what chance gives, and zero on the diagonal. It does not
     * depend on the tracks' gains. */
    double coherence[STEMD_MAX_CHANNELS][STEMD_MAX_CHANNELS];
    double peaks[STEMD_MAX_CHANNELS]; /* the power that each reaches for a second in all */
} sd_affinity;

enum { SD_PEAK_FRAMES = 8 };

typedef struct {
    int tracks;
    sd_stft *stft;
    size_t bins;
    float complex *spectra;    /* one frame of each track */
    struct sd_pair_sums *sums; /* for each pair of tracks j <= k, and each bin */
    double loudest[STEMD_MAX_CHANNELS][SD_PEAK_FRAMES]; /* frames' powers, falling */
    sd_arena arena;
} sd_affinity_meter;

/* False when out of memory. The caller frees it even then. */
bool sd_affinity_meter_init(sd_affinity_meter *meter, int tracks, int rate);
void sd_affinity_meter_add(sd_affinity_meter *meter, const sd_signal *part);
void sd_affinity_meter_read(const sd_affinity_meter *meter, sd_affinity *affinity);
void sd_affinity_meter_free(sd_affinity_meter *meter);

#endif
