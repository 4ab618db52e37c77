/* The kinds of layer. Each backward pass adds to its inputs' slopes and its weights' gradient. */
#ifndef SD_LAYERS_H
#define SD_LAYERS_H

#include "core/nn/graph.h"

#include <cblas.h>

typedef struct {
    const sd_layer *layer;
    size_t frames;
    const float *weights, *in, *residual;
    float *out, *saved, *scratch;
    float *out_slope, *in_slope, *residual_slope, *gradient; /* in_slope is NULL for the input */
} sd_layer_call;

void sd_convolution_forward(const sd_layer_call *call);
void sd_convolution_backward(const sd_layer_call *call);
size_t sd_convolution_scratch(const sd_layer *layer);

void sd_recurrence_forward(const sd_layer_call *call);
void sd_recurrence_backward(const sd_layer_call *call);
size_t sd_recurrence_scratch(const sd_layer *layer);

typedef enum { SD_PLAIN_PRODUCT, SD_TRANSPOSE_FIRST, SD_TRANSPOSE_SECOND } sd_product_form;

/* c (rows x columns) = keep * c + a b, for dense row-major matrices. */
static inline void sd_matrix_product(sd_product_form form, size_t rows, size_t columns,
                                     size_t inner, const float *a, const float *b, float keep,
                                     float *c)
{
    bool first = form == SD_TRANSPOSE_FIRST, second = form == SD_TRANSPOSE_SECOND;
    cblas_sgemm(CblasRowMajor, first ? CblasTrans : CblasNoTrans,
                second ? CblasTrans : CblasNoTrans, (int)rows, (int)columns, (int)inner, 1, a,
                (int)(first ? rows : inner), b, (int)(second ? inner : columns), keep, c,
                (int)columns);
}

#endif
