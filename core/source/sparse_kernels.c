#include "core/source/sparse_kernels.h"
#include "core/kernels/vector.h"

#include <math.h>

static void move(float *spectrum, const float *change, float step, float *power, float *total,
                 size_t count)
{
    for (size_t k = 0; k < count; k += WIDTH) {
        for (size_t at = 2 * k; at < 2 * (k + WIDTH); at += WIDTH)
            store(spectrum + at, load(spectrum + at) - step * load(change + at));
        vfloat moved = vnorm(load_interleaved(spectrum + 2 * k));
        store(power + k, moved);
        store(total + k, load(total + k) + moved);
    }
}

INLINE vfloat mean_of_three(const float *middle)
{
    return (load(middle - 1) + load(middle) + load(middle + 1)) * (1.0F / 3);
}

static double invert_variance(const float *power, const float *floor, const float *valid,
                              float *inverse, float *total, size_t count)
{
    vfloat logs = {};
    for (size_t k = 0; k < count; k += WIDTH) {
        vfloat variance = mean_of_three(power + k) + load(floor + k);
        vfloat inverted = load(valid + k) / variance;
        store(inverse + k, inverted);
        store(total + k, load(total + k) + inverted);
        logs += load(valid + k) * vlog2(variance);
    }
    return M_LN2 * sum_lanes(logs);
}

static void spread(const float *inverse, const float *valid, float *weight, size_t count)
{
    for (size_t k = 0; k < count; k += WIDTH)
        store(weight + k, load(valid + k) * mean_of_three(inverse + k));
}

static void weigh(float *out, const float *spectrum, const float *weight, const float *offset,
                  size_t count)
{
    for (size_t k = 0; k < count; k += WIDTH) {
        vcomplex value = load_interleaved(spectrum + 2 * k);
        vfloat gain = load(weight + k) + load(offset + k);
        store_interleaved(out + 2 * k, (vcomplex){value.re * gain, value.im * gain});
    }
}

static void measure_step(const float *spectrum, const float *change, const float *weight,
                         const float *offset, size_t count, double *sums)
{
    vfloat gradient = {}, curvature = {};
    for (size_t k = 0; k < count; k += WIDTH) {
        vcomplex value = load_interleaved(spectrum + 2 * k),
                 moved = load_interleaved(change + 2 * k);
        vfloat gain = load(weight + k) + load(offset + k);
        gradient += gain * (value.re * moved.re + value.im * moved.im);
        curvature += gain * vnorm(moved);
    }
    sums[0] += sum_lanes(gradient);
    sums[1] += sum_lanes(curvature);
}

const sd_sparse_kernels_table SD_AT_LEVEL(sd_sparse_kernels) = {.move = move,
                                                                .invert_variance = invert_variance,
                                                                .spread = spread,
                                                                .weigh = weigh,
                                                                .measure_step = measure_step};
