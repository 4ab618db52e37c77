/* Dense and square convolution layers: gather each point's neighbourhood into a row of patches,
 * then one matrix product. A few frames go at a time, so that the patches stay in the cache. */
#include "core/kernels/kernels.h"
#include "core/nn/layers.h"
#include "core/nn/nn_kernels.h"

#include <string.h>

enum { ROWS_AT_A_TIME = 256 };

static size_t patch_size(const sd_layer *layer)
{
    return (2 * layer->reach + 1) * (2 * layer->reach + 1) * layer->inputs;
}

static size_t frames_at_a_time(const sd_layer *layer)
{
    return SD_MAX(ROWS_AT_A_TIME / layer->bands, 1);
}

size_t sd_convolution_scratch(const sd_layer *layer)
{
    return layer->reach ? frames_at_a_time(layer) * layer->bands * patch_size(layer) : 0;
}

static size_t bias_size(const sd_layer *layer)
{
    return layer->outputs * (layer->bias_per_band ? layer->bands : 1);
}

/* Copies neighbourhoods from the input into the scratch patches or, going backwards, adds the
 * patches to the input's gradient. Beyond the edges everything is zero. */
static void move_patches(const sd_layer_call *call, size_t first, size_t count, bool backwards)
{
    const sd_layer *layer = call->layer;
    const sd_kernels_table *kernels = sd_kernels();
    size_t reach = layer->reach, side = 2 * reach + 1, inputs = layer->inputs;
    float *patch = call->scratch;
    for (size_t frame = first; frame < first + count; frame++)
        for (size_t band = 0; band < layer->bands; band++) {
            size_t low = band < reach ? 0 : band - reach;
            size_t floats = (SD_MIN(band + reach + 1, layer->bands) - low) * inputs;
            for (size_t tap = 0; tap < side; tap++, patch += side * inputs) {
                bool inside = frame + tap >= reach && frame + tap - reach < call->frames;
                if (!backwards && (!inside || floats < side * inputs))
                    memset(patch, 0, side * inputs * sizeof *patch);
                if (!inside)
                    continue;
                size_t at = ((frame + tap - reach) * layer->bands + low) * inputs;
                float *part = patch + (low + reach - band) * inputs;
                if (backwards)
                    kernels->blend(call->in_gradient + at, 1, part, 1, floats);
                else
                    memcpy(part, call->in + at, floats * sizeof *part);
            }
        }
}

static const float *patches(const sd_layer_call *call, size_t first, size_t count)
{
    if (!call->layer->reach)
        return call->in + first * call->layer->bands * call->layer->inputs;
    move_patches(call, first, count, false);
    return call->scratch;
}

void sd_convolution_forward(const sd_layer_call *call)
{
    const sd_layer *layer = call->layer;
    for (size_t first = 0; first < call->frames; first += frames_at_a_time(layer)) {
        size_t count = SD_MIN(frames_at_a_time(layer), call->frames - first);
        size_t rows = count * layer->bands, at = first * layer->bands * layer->outputs;
        sd_matrix_product(SD_PLAIN_PRODUCT, rows, layer->outputs, patch_size(layer),
                          patches(call, first, count), call->weights + layer->weight_offset, 0,
                          call->out + at);
        sd_nn_kernels()->activate(call->out + at, rows * layer->outputs,
                                  call->weights + layer->bias_offset, bias_size(layer),
                                  call->residual ? call->residual + at : nullptr, layer->relu);
    }
}

void sd_convolution_backward(const sd_layer_call *call)
{
    const sd_layer *layer = call->layer;
    const float *weights = call->weights + layer->weight_offset;
    for (size_t first = 0; first < call->frames; first += frames_at_a_time(layer)) {
        size_t count = SD_MIN(frames_at_a_time(layer), call->frames - first);
        size_t rows = count * layer->bands, at = first * layer->bands * layer->outputs;
        float *gradient = call->out_gradient + at;
        sd_nn_kernels()->activate_backward(
            gradient, rows * layer->outputs, call->weight_gradient + layer->bias_offset,
            bias_size(layer), call->residual ? call->residual_gradient + at : nullptr,
            layer->relu ? call->out + at : nullptr);
        sd_matrix_product(SD_TRANSPOSE_FIRST, patch_size(layer), layer->outputs, rows,
                          patches(call, first, count), gradient, 1,
                          call->weight_gradient + layer->weight_offset);
        if (!call->in_gradient)
            continue;
        float *target =
            layer->reach ? call->scratch : call->in_gradient + first * layer->bands * layer->inputs;
        sd_matrix_product(SD_TRANSPOSE_SECOND, rows, patch_size(layer), layer->outputs, gradient,
                          weights, layer->reach ? 0 : 1, target);
        if (layer->reach)
            move_patches(call, first, count, true);
    }
}
