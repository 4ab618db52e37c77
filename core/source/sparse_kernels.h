/* The work of core/source/sparse.h on one frame. Counts are multiples of SD_LANES; complex values
 * are interleaved, and counted as one each. */
#ifndef SD_SPARSE_KERNELS_H
#define SD_SPARSE_KERNELS_H

#include "core/kernels/cpu.h"

#include <stddef.h>

typedef struct {
    /* spectrum -= step change; power = |spectrum|^2; total += power. */
    void (*move)(float *spectrum, const float *change, float step, float *power, float *total,
                 size_t count);
    /* inverse = 1 / (the mean of three neighbouring powers + floor), where `valid`; total +=
     * inverse. Returns the sum of the logarithms of those variances. Reads power[-1] and
     * power[count]. */
    double (*invert_variance)(const float *power, const float *floor, const float *valid,
                              float *inverse, float *total, size_t count);
    /* weight = the mean of three neighbouring inverses, where `valid`. */
    void (*spread)(const float *inverse, const float *valid, float *weight, size_t count);
    /* out = (weight + offset) spectrum. */
    void (*weigh)(float *out, const float *spectrum, const float *weight, const float *offset,
                  size_t count);
    /* Adds the likewise weighted sums of Re(spectrum conj(change)) and of |change|^2 to sums[0] and
     * [1]. */
    void (*measure_step)(const float *spectrum, const float *change, const float *weight,
                         const float *offset, size_t count, double *sums);
} sd_sparse_kernels_table;

SD_DECLARE_KERNELS(sd_sparse_kernels)

#endif
