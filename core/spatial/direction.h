/* Where a source seems to be: its direct sound reaches each microphone with one gain and one delay
 * at all frequencies. Echoes bury that in any single bin, but not over a run of them. */
#ifndef SD_DIRECTION_H
#define SD_DIRECTION_H

#include "core/base/base.h"
#include "core/dsp/fft.h"

/* One thread at a time may use a finder. */
typedef struct {
    const sd_fft *fft; /* the caller's, of sd_direction_fft_size */
    size_t bins;
    float complex *spectrum;
    float *correlation;
} sd_direction_finder;

size_t sd_direction_fft_size(size_t bins);
/* Check arena->failed. */
sd_direction_finder sd_direction_finder_alloc(const sd_fft *fft, size_t bins, sd_arena *arena);

/* `columns` and `steering` are bins x channels. Each of `columns` is one source's mixing vector,
 * whose length is its weight. Fills `steering`, at unit length, with the best fit of gains and
 * delays. */
void sd_fit_steering_vector(const sd_direction_finder *finder, const float complex *columns,
                            int channels, float complex *steering);

#endif
