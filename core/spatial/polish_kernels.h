/* The element-wise work of polishing. Counts are multiples of SD_LANES; complex values are
 * interleaved, and counted as one each. */
#ifndef SD_POLISH_KERNELS_H
#define SD_POLISH_KERNELS_H

#include "core/kernels/cpu.h"

#include <stddef.h>

typedef struct {
    /* out = the sum of a_i b_i over `terms` pairs of spectra, which lie end to end in each. */
    void (*sum_products)(float *out, const float *a, const float *b, int terms, size_t count);
    /* sums_i = a conj(b_i), or with `add`, sums_i += that. */
    void (*correlate)(float *sums, bool add, const float *a, const float *b, int terms,
                      size_t count);
    /* power[k] += |spectrum[2 k]|^2 + |spectrum[2 k + 1]|^2, for k below `count`. */
    void (*add_paired_powers)(float *power, const float *spectrum, size_t count);
    /* The sum over bins of log |det(I - diag(steps) D)|^2. D's entry (n, m) is the spectrum at
     * filters[n] + 2 m stride. */
    double (*log_determinant)(float *const *filters, const float *steps, int size, size_t stride,
                              size_t count);
} sd_polish_kernels_table;

SD_DECLARE_KERNELS(sd_polish_kernels)

#endif
