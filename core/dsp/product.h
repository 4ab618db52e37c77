/* Real matrix products. */
#ifndef SD_PRODUCT_H
#define SD_PRODUCT_H

#include "core/base/base.h"
#include "core/kernels/product_kernels.h"

#include <cblas.h>

typedef enum { SD_PLAIN_PRODUCT, SD_TRANSPOSE_FIRST, SD_TRANSPOSE_SECOND } sd_product_form;

/* c (rows x columns) = keep * c + a b, for dense row-major matrices. */
static inline void sd_matrix_product(sd_product_form form, size_t rows, size_t columns,
                                     size_t inner, const float *a, const float *b, float keep,
                                     float *c)
{
    /* BLAS first copies both into panels, which does not pay when b stays in the cache anyway. */
    enum { CACHED_FLOATS = 32768 };
    if (form == SD_PLAIN_PRODUCT && keep == 0 && columns % SD_LANES == 0 &&
        inner * columns <= CACHED_FLOATS) {
        sd_operands product = sd_dense_operands(rows, columns, inner, a, b, c);
        sd_product_kernels()->multiply(&product);
        return;
    }
    bool first = form == SD_TRANSPOSE_FIRST, second = form == SD_TRANSPOSE_SECOND;
    cblas_sgemm(CblasRowMajor, first ? CblasTrans : CblasNoTrans,
                second ? CblasTrans : CblasNoTrans, (int)rows, (int)columns, (int)inner, 1, a,
                (int)(first ? rows : inner), b, (int)(second ? inner : columns), keep, c,
                (int)columns);
}

#endif
