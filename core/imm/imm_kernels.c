#include "core/imm/imm_kernels.h"

#include "core/kernels/vector.h"

#include <math.h>

static void gradient(const float *power, const float *lead, float pan, const float *backing,
                     float least, float *upper, float *lower, size_t count)
{
    for (size_t i = 0; i < count; i += WIDTH) {
        vfloat inverse = 1 / (pan * load(lead + i) + load(backing + i) + least);
        store(upper + i, load(power + i) * inverse * inverse);
        store(lower + i, inverse);
    }
}

static double divergence(const float *power, const float *lower, size_t count)
{
    enum { RUN = 32 * SD_LANES }; /* short enough to sum in single precision */
    double total = 0;
    for (size_t start = 0; start < count; start += RUN) {
        vfloat sum = {};
        for (size_t i = start; i < SD_MIN(start + RUN, count); i += WIDTH) {
            vfloat ratio = vmax(load(power + i) * load(lower + i), splat(1e-30F));
            sum += ratio - 1 - (float)M_LN2 * vlog2(ratio);
        }
        total += sum_lanes(sum);
    }
    return total;
}

static void update(float *values, const float *upper, const float *lower, size_t count)
{
    /* This only draws the factor towards 1, so the cost still cannot rise. */
    const float tiny = 1e-25F;
    for (size_t i = 0; i < count; i++)
        values[i] *= (upper[i] + tiny) / (lower[i] + tiny);
}

/* Each round of a bubble sort drops the greatest value left. */
static void median(const float *in, float *out, size_t count)
{
    enum { SIZE = SD_IMM_MEDIAN_WIDTH };
    for (size_t i = 0; i < count; i += WIDTH) {
        vfloat values[SIZE];
        for (int k = 0; k < SIZE; k++)
            values[k] = load(in + i + k);
        for (int last = SIZE - 1; last >= SIZE / 2; last--)
            for (int k = 0; k < last; k++) {
                vfloat low = vmin(values[k], values[k + 1]);
                values[k + 1] = vmax(values[k], values[k + 1]);
                values[k] = low;
            }
        store(out + i, values[SIZE / 2]);
    }
}

static void best_move(const float *in, const float *costs, int reach, float least, float *out,
                      size_t count)
{
    for (size_t i = 0; i < count; i += WIDTH) {
        vfloat best = splat(least);
        for (int d = 0; d < reach; d++)
            best = vmax(best, vmax(load(in + i - d), load(in + i + d)) - costs[d]);
        store(out + i, best);
    }
}

const sd_imm_kernels_table SD_AT_LEVEL(sd_imm_kernels) = {.gradient = gradient,
                                                          .divergence = divergence,
                                                          .update = update,
                                                          .median = median,
                                                          .best_move = best_move};
