/* The kinds of layer. Each backward pass adds to its inputs' gradients and its weights' gradient.
 */
#ifndef SD_LAYERS_H
#define SD_LAYERS_H

#include "core/dsp/product.h"
#include "core/nn/graph.h"

typedef struct {
    const sd_layer *layer;
    size_t frames;
    const float *weights, *in, *residual;
    float *out, *saved, *scratch;
    float *out_gradient, *in_gradient, *residual_gradient,
        *weight_gradient; /* in_gradient is nullptr for the input */
} sd_layer_call;

void sd_convolution_forward(const sd_layer_call *call);
void sd_convolution_backward(const sd_layer_call *call);
size_t sd_convolution_scratch(const sd_layer *layer);

void sd_recurrence_forward(const sd_layer_call *call);
void sd_recurrence_backward(const sd_layer_call *call);
size_t sd_recurrence_scratch(const sd_layer *layer);

#endif
