#include "core/spatial/clustering_kernels.h"

#include "core/kernels/vector.h"

#include <math.h>

INLINE vcomplex load_channel(const float *z, size_t stride, int channel)
{
    return (vcomplex){load(z + 2 * channel * stride), load(z + (2 * channel + 1) * stride)};
}

static void normalise(const sd_bin_shape *shape, float *z, float *power)
{
    size_t stride = shape->stride;
    for (size_t j = 0; j < stride; j += WIDTH) {
        vfloat sum = {};
        for (int c = 0; c < shape->channels; c++)
            sum += vnorm(load_channel(z + j, stride, c));
        store(power + j, sum);
        vfloat gain = 1 / vsqrt(sum + 1e-30F);
        for (int row = 0; row < 2 * shape->channels; row++)
            store(z + row * stride + j, gain * load(z + row * stride + j));
    }
}

static void watson(const sd_bin_shape *shape, const float *z, const float complex *a,
                   float concentration, float *out)
{
    for (size_t j = 0; j < shape->stride; j += WIDTH) {
        vcomplex sum = {};
        for (int c = 0; c < shape->channels; c++)
            sum = vadd_product(sum, (vcomplex){splat(crealf(a[c])), splat(-cimagf(a[c]))},
                               load_channel(z + j, shape->stride, c));
        store(out + j, vexp2(concentration * (float)M_LOG2E * (vnorm(sum) - 1)));
    }
}

static void scatter(const sd_bin_shape *shape, const float *z, const float *weights, float *scratch,
                    sd_complex *out)
{
    for (size_t at = 0; at < 2 * shape->channels * shape->stride; at += shape->stride)
        for (size_t j = 0; j < shape->stride; j += WIDTH)
            store(scratch + at + j, load(z + at + j) * load(weights + j));
    SD_AT_LEVEL(sd_demix_kernels).correlate(shape, scratch, z, out);
}

static double expect(const sd_cluster_bin *bin)
{
    sd_bin_shape shape = *bin->shape;
    size_t stride = shape.source_stride = shape.stride;
    int size = shape.channels;
    float *forms = bin->scratch + 2 * size * stride, log_determinants[STEMD_MAX_SOURCES];
    for (int n = 0; n < bin->sources; n++) {
        log_determinants[n] = (float)log2(bin->determinants[n]);
        SD_AT_LEVEL(sd_demix_kernels)
            .demix(&shape, bin->whiteners + n * size * size, 0, bin->z, nullptr, bin->scratch);
        for (size_t j = 0; j < stride; j += WIDTH) {
            vfloat form = splat(1e-6F); /* for silence, which has no direction and no weight */
            for (int c = 0; c < size; c++)
                form += load(bin->scratch + c * stride + j);
            store(forms + n * stride + j, form);
        }
    }
    vfloat cost = {};
    for (size_t j = 0; j < stride; j += WIDTH) {
        vfloat logs[STEMD_MAX_SOURCES], lower[STEMD_MAX_SOURCES], upper[STEMD_MAX_SOURCES];
        vfloat highest = splat(-INFINITY), total = {}, weight = load(bin->weights + j);
        for (int n = 0; n < bin->sources; n++) {
            logs[n] = -log_determinants[n] - (float)size * vlog2(load(forms + n * stride + j));
            highest = vmax(highest, logs[n]);
        }
        for (int n = 0; n < bin->sources; n++) {
            vfloat density = vexp2(logs[n] - highest);
            lower[n] = bin->lower_share * load(bin->lower + n * stride + j) * density;
            upper[n] = (1 - bin->lower_share) * load(bin->upper + n * stride + j) * density;
            total += lower[n] + upper[n];
        }
        cost -= weight * (vlog2(total) + highest);
        vfloat inverse = 1 / total;
        for (size_t n = 0, at = j; n < (size_t)bin->sources; n++, at += stride) {
            vfloat posterior = (lower[n] + upper[n]) * inverse;
            store(bin->posteriors + at, posterior);
            store(bin->lower_counts + at,
                  load(bin->lower_counts + at) + weight * inverse * lower[n]);
            store(bin->upper_counts + at,
                  load(bin->upper_counts + at) + weight * inverse * upper[n]);
            store(forms + at, weight * posterior / load(forms + at));
        }
    }
    for (int n = 0; n < bin->sources; n++)
        scatter(&shape, bin->z, forms + n * stride, bin->scratch, bin->scatter + n * size * size);
    return M_LN2 * sum_lanes(cost);
}

const sd_clustering_kernels_table SD_AT_LEVEL(sd_clustering_kernels) = {
    .normalise = normalise, .watson = watson, .scatter = scatter, .expect = expect};
