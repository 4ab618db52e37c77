/* Changes the sample rate of one channel with soxr, with no delay. */
#ifndef SD_RESAMPLER_H
#define SD_RESAMPLER_H

#include "core/dsp/delay_line.h"

/* Set the rates, and zero the rest. */
typedef struct {
    double from, to;
    struct soxr *state;
} sd_resampler;

/* Appends to `out` as much as `in` settles; with `last`, all that is left. False when out of
 * memory. */
bool sd_resampler_push(sd_resampler *self, const float *in, size_t count, bool last,
                       sd_delay_line *out);
/* Frees it, and leaves it ready for another signal. */
void sd_resampler_reset(sd_resampler *self);

/* Fills all of `out` from `in`, padding with silence. False when out of memory. */
bool sd_resample(const float *in, size_t in_length, double in_rate, float *out, size_t out_length,
                 double out_rate);

#endif
