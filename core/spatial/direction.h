/* Where a source seems to be: its direct sound reaches each microphone with one gain and one delay
 * at all frequencies. Echoes bury that in any single bin, but not over a run of them. */
#ifndef SD_DIRECTION_H
#define SD_DIRECTION_H

#include "core/base/base.h"
#include "core/dsp/fft.h"

/* One thread at a time may use a finder. */
typedef struct {
    const sd_fft *fft; /* the caller's */
    size_t size, bins; /* of that transform, and of the spectra */
    float complex *spectrum;
    float *correlation;
} sd_direction_finder;

/* A size that finds delays finely enough for steering. */
size_t sd_direction_fft_size(size_t bins);
/* Check arena->failed. */
sd_direction_finder sd_direction_finder_alloc(const sd_fft *fft, size_t size, size_t bins,
                                              sd_arena *arena);

/* GCC-PHAT: the delay of channel `late` after channel `early`, in radians for each bin, from 0 to
 * 2 pi. `columns` is bins x channels. */
double sd_gcc_phat_delay(const sd_direction_finder *finder, const float complex *columns,
                         int channels, int early, int late);

/* `columns` and `steering` are bins x channels. Each of `columns` is one source's mixing vector,
 * whose length is its weight. Fills `steering`, at unit length, with the best fit of gains and
 * delays. */
void sd_fit_steering_vector(const sd_direction_finder *finder, const float complex *columns,
                            int channels, float complex *steering);

#endif
