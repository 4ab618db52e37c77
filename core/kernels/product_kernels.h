/* The matrix product, in floats or in 16-bit fixed point. */
#ifndef SD_PRODUCT_KERNELS_H
#define SD_PRODUCT_KERNELS_H

#include "core/kernels/cpu.h"

#include <stddef.h>

/* out = a b + bias, for row-major matrices.
 *
 * With scales, a and b are in fixed point, which x86 multiplies twice as fast. Each of their 32-bit
 * words then holds two 16-bit integers, from the two halves of the inner dimension, and `inner` and
 * the strides count words. Sums cannot overflow if no row of a or column of b is longer than
 * SD_FIXED_LENGTH. */
typedef struct {
    size_t rows, columns, inner; /* columns: a multiple of SD_LANES */
    const float *a, *b;
    float *out;
    size_t a_stride, b_stride, out_stride;
    const float *bias;                       /* one a column; may be nullptr */
    const float *row_scales, *column_scales; /* what one step of each integer is worth */
} sd_operands;

enum { SD_FIXED_LENGTH = 32767 };

static inline sd_operands sd_dense_operands(size_t rows, size_t columns, size_t inner,
                                            const float *a, const float *b, float *out)
{
    return (sd_operands){.rows = rows,
                         .columns = columns,
                         .inner = inner,
                         .a = a,
                         .b = b,
                         .out = out,
                         .a_stride = inner,
                         .b_stride = columns,
                         .out_stride = columns};
}

typedef struct {
    void (*multiply)(const sd_operands *product);
    /* Rounds each row of `size` floats, two or more times SD_LANES, to size / 2 words of fixed
     * point, at the length SD_FIXED_LENGTH. The rows of `out` have no gaps. */
    void (*quantise)(const float *in, size_t stride, size_t rows, size_t size, float *out,
                     float *scales);
    /* The columns of b that `multiply` takes at a time. A large b is best cut into such panels. */
    size_t panel;
} sd_product_kernels_table;

SD_DECLARE_KERNELS(sd_product_kernels)

#endif
