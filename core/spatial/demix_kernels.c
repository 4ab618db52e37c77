#include "core/spatial/demix_kernels.h"

#include "core/kernels/vector.h"

enum { MAX = STEMD_MAX_MICROPHONES };

INLINE void demix_sized(int size, const sd_bin_shape *shape, const sd_complex *w, double noise,
                        const float *x, float *y, float *power)
{
    size_t stride = shape->stride, source_stride = shape->source_stride;
    const float *valid = shape->valid;
    float w_re[MAX][MAX], w_im[MAX][MAX], least[MAX];
    EACH (n, size) {
        double length = 0;
        EACH (m, size) {
            w_re[n][m] = (float)creal(w[n * size + m]);
            w_im[n][m] = (float)cimag(w[n * size + m]);
            length += sd_norm(w[n * size + m]);
        }
        least[n] = (float)(noise * length);
    }
    for (size_t j = 0; j < stride; j += WIDTH) {
        vfloat x_re[MAX], x_im[MAX];
        EACH (m, size) {
            x_re[m] = load(x + 2 * m * stride + j);
            x_im[m] = load(x + (2 * m + 1) * stride + j);
        }
        EACH (n, size) {
            vfloat re = w_re[n][0] * x_re[0] - w_im[n][0] * x_im[0];
            vfloat im = w_re[n][0] * x_im[0] + w_im[n][0] * x_re[0];
            EACH (m, size - 1) {
                re = re + w_re[n][m + 1] * x_re[m + 1] - w_im[n][m + 1] * x_im[m + 1];
                im = im + w_re[n][m + 1] * x_im[m + 1] + w_im[n][m + 1] * x_re[m + 1];
            }
            if (y) {
                store(y + 2 * n * stride + j, re);
                store(y + (2 * n + 1) * stride + j, im);
            }
            if (power)
                store(power + n * source_stride + j,
                      least[n] * load(valid + j) + re * re + im * im);
        }
    }
}

static void demix(const sd_bin_shape *shape, const sd_complex *w, double noise, const float *x,
                  float *y, float *power)
{
/* The two calls of each sweep get loops of their own, with no tests in them. */
#define DEMIX(size)                                                                                \
    (!y       ? demix_sized(size, shape, w, noise, x, nullptr, power)                              \
     : !power ? demix_sized(size, shape, w, noise, x, y, nullptr)                                  \
              : demix_sized(size, shape, w, noise, x, y, power))
    if (shape->channels == 1) {
        DEMIX(1);
        return;
    }
    WITH_CONSTANT_SIZE(shape->channels, DEMIX);
}

static void correlate(const sd_bin_shape *shape, const float *x, const float *y, sd_complex *out)
{
    size_t stride = shape->stride;
    for (int a = 0; a < shape->channels; a++)
        for (int b = 0; b < shape->channels; b++) {
            const float *first = x + 2 * a * stride, *second = y + 2 * b * stride;
            vcomplex sum = {};
            for (size_t j = 0; j < stride; j += WIDTH)
                sum = vadd_product(sum, (vcomplex){load(first + j), load(first + stride + j)},
                                   (vcomplex){load(second + j), -load(second + stride + j)});
            *out++ = __builtin_complex((double)sum_lanes(sum.re), (double)sum_lanes(sum.im));
        }
}

/* Three times the harmonic mean of four-frame powers. That mean follows the quietest stretches,
 * where only steady noise is left, and so reads low. */
static float steady_noise(const float *power, size_t frames)
{
    float inverses = 1e-15F;
    for (size_t j = 0; j + 4 <= frames; j += 4)
        inverses += 16 / (power[j] + power[j + 1] + power[j + 2] + power[j + 3]);
    return frames < 4 ? 0 : 3 * (float)frames / inverses;
}

/* Each image is its source plus an error, 20 dB below it plus steady noise. A Wiener gain gives the
 * posterior mean; what those means miss of the mix is shared by their posterior variances. */
static void project_to_mixture(const sd_bin_shape *shape, const float *mix, float *images,
                               float *scratch)
{
    const float error_share = 0.01F;
    size_t stride = shape->stride;
    float noise[MAX];
    for (int n = 0; n < shape->channels; n++) {
        const float *re = images + 2 * n * stride, *im = re + stride;
        float *power = scratch + n * stride;
        for (size_t j = 0; j < stride; j++)
            power[j] = re[j] * re[j] + im[j] * im[j] + 1e-15F;
        noise[n] = steady_noise(power, shape->frames);
    }
    for (size_t j = 0; j < stride; j += WIDTH) {
        vfloat variance[MAX], all_variance = {};
        vcomplex kept[MAX], missing = {load(mix + j), load(mix + stride + j)};
        for (int n = 0; n < shape->channels; n++) {
            vfloat power = load(scratch + n * stride + j), error = error_share * power + noise[n];
            vfloat gain = power / (power + error);
            kept[n] = (vcomplex){gain * load(images + 2 * n * stride + j),
                                 gain * load(images + (2 * n + 1) * stride + j)};
            missing.re -= kept[n].re;
            missing.im -= kept[n].im;
            all_variance += variance[n] = gain * error;
        }
        for (int n = 0; n < shape->channels; n++) {
            vfloat share = variance[n] / all_variance;
            store(images + 2 * n * stride + j, kept[n].re + share * missing.re);
            store(images + (2 * n + 1) * stride + j, kept[n].im + share * missing.im);
        }
    }
}

const sd_demix_kernels_table SD_AT_LEVEL(sd_demix_kernels) = {
    .demix = demix, .correlate = correlate, .project_to_mixture = project_to_mixture};
