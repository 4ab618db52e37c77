/* The work of demixing on one frequency bin. `x` and `y` are a bin of an sd_spectrogram: a real and
 * an imaginary row for each channel. All rows are `stride` long and zero in their padding. */
#ifndef SD_DEMIX_KERNELS_H
#define SD_DEMIX_KERNELS_H

#include "core/dsp/matrix.h"
#include "core/kernels/cpu.h"

typedef struct {
    int channels;
    size_t frames, stride;
    size_t source_stride; /* from one output's row of powers or weights to the next output's */
    const float *valid;   /* a row that is one, and zero in its padding */
} sd_bin_shape;

typedef struct {
    /* y = W x; `y` may be `x`, or nullptr. Unless nullptr, power_n = |y_n|^2 + noise |w_n|^2. */
    void (*demix)(const sd_bin_shape *shape, const sd_complex *w, double noise, const float *x,
                  float *y, float *power);
    /* The sum over frames of x y^H. */
    void (*correlate)(const sd_bin_shape *shape, const float *x, const float *y, sd_complex *out);
    /* The work of core/spatial/consistency.h. `images` has shape->channels of them, at the one
     * microphone of `mix`; `scratch` has a row for each. */
    void (*project_to_mixture)(const sd_bin_shape *shape, const float *mix, float *images,
                               float *scratch);
} sd_demix_kernels_table;

SD_DECLARE_KERNELS(sd_demix_kernels)

#endif
