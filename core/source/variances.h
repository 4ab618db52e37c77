/* Variances that something outside the spatial model supplies, such as a network. */
#ifndef SD_VARIANCES_H
#define SD_VARIANCES_H

#include "core/source/source_model.h"

typedef struct {
    int sources;
    size_t bins, frames, stride;
    float *values; /* sources x bins x stride, zero in the padding */
    sd_pool *pool;
} sd_variances;

/* Shaped like `x`, with values yet to be set; check arena->failed. */
sd_variances sd_variances_alloc(const sd_spectrogram *x, int sources, sd_pool *pool,
                                sd_arena *arena);

static inline float *sd_variances_row(const sd_variances *variances, int source, size_t bin)
{
    return variances->values + (source * variances->bins + bin) * variances->stride;
}

/* Sets one source to the power of one channel of `spectra`. */
void sd_variances_set(sd_variances *variances, int source, const sd_spectrogram *spectra,
                      int channel);

/* IDLMA equation 14: keeps each variance above `share` of its source's mean, so that the floor
 * follows the recording's level. */
void sd_variances_clamp(sd_variances *variances, float share);

/* Adds `share` of each source's mean in that bin. Unlike one floor for all bins, this leaves the
 * quiet top of the spectrum its detail. */
void sd_variances_raise(sd_variances *variances, float share);

/* Moves each variance half way to the mean of its neighbours in time and frequency, which keeps
 * free variances from following every accident. `scratch` has room for one source's. */
void sd_variances_smooth(sd_variances *variances, float *scratch);

/* IDLMA's source model: output n is a generalised Gaussian with these variances r^2, and any
 * further outputs are steady background. It sees later changes to the variances. */
typedef struct {
    sd_source_model base;
    const sd_variances *variances;
    sd_ggd ggd;
} sd_given_model;

sd_given_model sd_given_model_of(const sd_variances *variances, double beta);

#endif
