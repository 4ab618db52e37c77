#include "core/dsp/dense.h"

#include "core/kernels/product_kernels.h"

#include <string.h>

static size_t words_of(const sd_dense *dense)
{
    return dense->scales ? dense->inputs / 2 : dense->inputs;
}

sd_dense sd_dense_alloc(size_t inputs, size_t outputs, bool may_round, sd_arena *arena)
{
    size_t panel = sd_product_kernels()->panel;
    sd_dense dense = {.inputs = inputs, .outputs = outputs, .columns = sd_padded(outputs)};
    dense.bias = sd_arena_floats(arena, dense.columns);
    if (may_round && inputs % SD_LANES == 0 && inputs > SD_LANES && sd_cpu_level() > SD_CPU_PLAIN)
        dense.scales = sd_arena_floats(arena, dense.columns);
    dense.panels = sd_arena_floats(arena, (outputs + panel - 1) / panel * panel * words_of(&dense));
    return dense;
}

void sd_dense_set(const sd_dense *dense, size_t output, const float *weights, float *scratch)
{
    size_t panel = sd_product_kernels()->panel, words = words_of(dense);
    if (dense->scales) {
        sd_product_kernels()->quantise(weights, 0, 1, dense->inputs, scratch,
                                       &dense->scales[output]);
        weights = scratch;
    }
    float *column = dense->panels + output / panel * panel * words + output % panel;
    for (size_t k = 0; k < words; k++)
        memcpy(column + k * panel, weights + k, sizeof *column);
}

void sd_dense_apply(const sd_dense *dense, sd_view in, size_t count, sd_view out, float *scratch)
{
    const sd_product_kernels_table *kernels = sd_product_kernels();
    size_t words = words_of(dense);
    sd_operands product = {.rows = count,
                           .inner = words,
                           .a = in.values,
                           .a_stride = in.stride,
                           .b_stride = kernels->panel,
                           .out_stride = out.stride};
    if (dense->scales) {
        float *scales = scratch + count * words;
        kernels->quantise(in.values, in.stride, count, dense->inputs, scratch, scales);
        product.a = scratch;
        product.a_stride = words;
        product.row_scales = scales;
    }
    for (size_t column = 0; column < dense->columns; column += kernels->panel) {
        product.columns = SD_MIN(kernels->panel, dense->columns - column);
        product.b = dense->panels + column * words;
        product.out = out.values + column;
        product.bias = dense->bias + column;
        product.column_scales = dense->scales ? dense->scales + column : nullptr;
        kernels->multiply(&product);
    }
}
