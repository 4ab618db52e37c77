/* The element-wise work of polishing. Counts are multiples of SD_LANES; complex values are
 * interleaved, and counted as one each. */
#ifndef SD_POLISH_KERNELS_H
#define SD_POLISH_KERNELS_H

#include "core/kernels/cpu.h"

#include <stdbool.h>
#include <stddef.h>

typedef struct {
    /* sum += a b, or a conj(b). */
    void (*multiply_spectra)(float *sum, const float *a, const float *b, bool conjugate,
                             size_t count);
    /* spectrum -= step change; power = |spectrum|^2; total += power. */
    void (*move)(float *spectrum, const float *change, float step, float *power, float *total,
                 size_t count);
    /* inverse = 1 / (the mean of three neighbouring powers + floor), where `valid`; total +=
     * inverse. Returns the sum of the logarithms of those variances. Reads power[-1] and
     * power[count]. */
    double (*invert_variance)(const float *power, const float *floor, const float *valid,
                              float *inverse, float *total, size_t count);
    /* weight = the mean of three neighbouring inverses + offset, where `valid`. */
    void (*spread)(const float *inverse, const float *offset, const float *valid, float *weight,
                   size_t count);
    /* out = weight spectrum. */
    void (*weigh)(float *out, const float *spectrum, const float *weight, size_t count);
    /* Adds the weighted sums of Re(spectrum conj(change)) and of |change|^2 to sums[0] and [1]. */
    void (*measure_step)(const float *spectrum, const float *change, const float *weight,
                         size_t count, double *sums);
    /* The sum over bins of log |det(I - diag(steps) D)|^2. D's entry (n, m) is the spectrum at
     * filters[n] + 2 m pitch. */
    double (*log_determinant)(float *const *filters, const float *steps, int size, size_t pitch,
                              size_t count);
} sd_polish_kernels_table;

SD_DECLARE_KERNELS(sd_polish_kernels)

#endif
