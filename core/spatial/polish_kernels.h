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
    /* The sum over bins of log |det(I - diag(steps) D)|^2. D's entry (n, m) is the spectrum at
     * filters[n] + 2 m pitch. */
    double (*log_determinant)(float *const *filters, const float *steps, int size, size_t pitch,
                              size_t count);
} sd_polish_kernels_table;

SD_DECLARE_KERNELS(sd_polish_kernels)

#endif
