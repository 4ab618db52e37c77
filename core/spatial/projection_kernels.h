/* Iterative projection (IDLMA equations 21 to 23), on a few neighbouring bins at once. */
#ifndef SD_PROJECTION_KERNELS_H
#define SD_PROJECTION_KERNELS_H

#include "core/spatial/demix_kernels.h"

/* Each array holds the bins end to end, except that a bin's weights are one row after the last's.
 */
typedef struct {
    sd_bin_shape shape;
    size_t bins;
    const double *noise;
    float *y;             /* W x; or with `x`, room for one bin of it */
    const float *weights; /* 1 / c of IDLMA equation 20 */
    const float
        *upcoming; /* as many bins of x, to fetch into the cache meanwhile; may be nullptr */
    sd_complex *w;
    double *log_determinant; /* log |det W|^2, which follows W */
    const float *x;          /* may be nullptr */
} sd_projection;

typedef struct {
    /* Updates each row of each W once. */
    void (*project)(const sd_projection *task);
} sd_projection_kernels_table;

SD_DECLARE_KERNELS(sd_projection_kernels)

#endif
