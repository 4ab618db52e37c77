#include "core/nn/nn_kernels.h"

#include "core/kernels/vector.h"

#include <math.h>

static void activate(float *restrict values, size_t count, const float *restrict bias,
                     size_t bias_size, const float *restrict residual, bool relu)
{
    float least = relu ? 0 : -INFINITY;
    for (size_t start = 0; start < count; start += bias_size)
        for (size_t i = 0; i < bias_size; i++) {
            float value = values[start + i] + bias[i] + (residual ? residual[start + i] : 0);
            values[start + i] = value > least ? value : least;
        }
}

static void activate_backward(float *restrict gradient, size_t count, float *restrict bias_gradient,
                              size_t bias_size, float *restrict residual_gradient,
                              const float *restrict relu_output)
{
    for (size_t i = 0; relu_output && i < count; i++)
        gradient[i] *= (float)(relu_output[i] > 0);
    for (size_t i = 0; residual_gradient && i < count; i++)
        residual_gradient[i] += gradient[i];
    for (size_t start = 0; start < count; start += bias_size)
        for (size_t i = 0; i < bias_size; i++)
            bias_gradient[i] += gradient[start + i];
}

INLINE float mean_product(const float *a, const float *b, size_t size)
{
    vfloat sum = {};
    for (size_t i = 0; i < size; i += WIDTH)
        sum += load(a + i) * load(b + i);
    return sum_lanes(sum) / (float)size;
}

INLINE float inverse_rms(const float *row, size_t size)
{
    return 1 / sqrtf(mean_product(row, row, size) + 1e-4F);
}

static void normalise(const float *in, float *out, size_t rows, size_t size)
{
    for (size_t row = 0; row < rows; row++, in += size, out += size) {
        float gain = inverse_rms(in, size);
        for (size_t i = 0; i < size; i += WIDTH)
            store(out + i, load(in + i) * gain);
    }
}

static void normalise_backward(const float *in, const float *out_gradient, float *in_gradient,
                               size_t rows, size_t size)
{
    for (size_t row = 0; row < rows; row++, in += size, out_gradient += size, in_gradient += size) {
        float gain = inverse_rms(in, size);
        float along = mean_product(in, out_gradient, size) * gain * gain;
        for (size_t i = 0; i < size; i += WIDTH)
            store(in_gradient + i,
                  load(in_gradient + i) + gain * (load(out_gradient + i) - along * load(in + i)));
    }
}

INLINE vfloat sigmoid(vfloat value)
{
    return 1 / (1 + vexp2(value * (float)-M_LOG2E));
}

static void gru(const sd_gru_step *step, const float *gates, float *out)
{
    size_t units = step->units;
    for (size_t sequence = 0; sequence < step->sequences; sequence++)
        for (size_t i = 0; i < units; i += WIDTH) {
            const float *x = gates + 3 * sequence * step->stride + i;
            const float *f = step->feedback + 3 * sequence * units + i;
            float *state = step->state + sequence * units + i;
            vfloat reset = sigmoid(load(x) + load(f));
            vfloat update = sigmoid(load(x + units) + load(f + units));
            vfloat echo = load(f + 2 * units);
            vfloat candidate = 2 * sigmoid(2 * (load(x + 2 * units) + reset * echo)) - 1;
            vfloat next = candidate + update * (load(state) - candidate);
            store(state, next);
            store(out + sequence * step->stride + i, next);
            if (!step->saved)
                continue;
            float *saved = step->saved + SD_GRU_SAVED * sequence * step->stride + i;
            store(saved, reset);
            store(saved + units, update);
            store(saved + 2 * units, candidate);
            store(saved + 3 * units, echo);
        }
}

static void gru_backward(const sd_gru_step *step, const float *previous, const float *out_gradient,
                         float *carried, float *gate_gradient)
{
    size_t units = step->units;
    for (size_t sequence = 0; sequence < step->sequences; sequence++)
        for (size_t i = 0; i < units; i += WIDTH) {
            size_t spread = sequence * step->stride, packed = sequence * units + i;
            const float *saved = step->saved + SD_GRU_SAVED * spread + i;
            vfloat reset = load(saved), update = load(saved + units);
            vfloat candidate = load(saved + 2 * units), echo = load(saved + 3 * units);
            vfloat state = previous ? load(previous + spread + i) : splat(0);
            vfloat gradient = load(out_gradient + spread + i) + load(carried + packed);
            vfloat by_candidate = gradient * (1 - update) * (1 - candidate * candidate);
            vfloat by_update = gradient * (state - candidate) * update * (1 - update);
            vfloat by_reset = by_candidate * echo * reset * (1 - reset);

            float *x = gate_gradient + 3 * spread + i,
                  *f = step->feedback + 3 * sequence * units + i;
            store(x, load(x) + by_reset);
            store(x + units, load(x + units) + by_update);
            store(x + 2 * units, load(x + 2 * units) + by_candidate);
            store(f, by_reset);
            store(f + units, by_update);
            store(f + 2 * units, by_candidate * reset);
            store(carried + packed, gradient * update);
            store(step->state + packed, state);
        }
}

static void log2_all(float *values, size_t count)
{
    for (size_t i = 0; i < count; i += WIDTH)
        store(values + i, vlog2(load(values + i)));
}

static void softmax(float *scores, size_t classes, size_t size)
{
    for (float *column = scores; column < scores + size; column += WIDTH) {
        vfloat highest = load(column), total = {};
        for (size_t c = 1; c < classes; c++)
            highest = vmax(highest, load(column + c * size));
        for (size_t c = 0; c < classes; c++) {
            vfloat odds = vexp2((load(column + c * size) - highest) * (float)M_LOG2E);
            store(column + c * size, odds);
            total += odds;
        }
        for (size_t c = 0; c < classes; c++)
            store(column + c * size, load(column + c * size) / total);
    }
}

const sd_nn_kernels_table SD_AT_LEVEL(sd_nn_kernels) = {
    .activate = activate,
    .activate_backward = activate_backward,
    .normalise = normalise,
    .normalise_backward = normalise_backward,
    .gru = gru,
    .gru_backward = gru_backward,
    .log2 = log2_all,
    .softmax = softmax,
};
