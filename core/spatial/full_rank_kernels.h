/* The full-rank model on one bin: x ~ N(0, X), with X = sum_n v_n R_n + noise I, and z = X^-1 x. */
#ifndef SD_FULL_RANK_KERNELS_H
#define SD_FULL_RANK_KERNELS_H

#include "core/spatial/demix_kernels.h"

typedef struct {
    sd_bin_shape shape; /* `source_stride` steps from one source's row to the next's */
    int sources;
    double noise;
    const float *x, *variances;
    const sd_complex *covariances; /* R_n, packed */

    /* Outputs; each pair may be nullptr. The cost's gradient is the second less the first. */
    float *numerator, *denominator; /* for v_n: z^H R_n z, and tr(X^-1 R_n) */
    sd_complex *numerator_sum,
        *denominator_sum; /* for R_n: the sums over frames of v_n z z^H and of v_n X^-1 */
    float *image;         /* shaped like x: the Wiener estimate v R z of `imaged` */
    int imaged;
} sd_full_rank_bin;

typedef struct {
    /* Returns the cost: the sum over frames of x^H z + log det X. */
    double (*evaluate)(const sd_full_rank_bin *bin);
} sd_full_rank_kernels_table;

SD_DECLARE_KERNELS(sd_full_rank_kernels)

#endif
