#include "core/spatial/demix_kernels.h"

#include "core/kernels/vector.h"

#include <math.h>

enum { MAX = STEMD_MAX_CHANNELS };

INLINE void demix_sized(int size, const sd_bin_shape *shape, const sd_complex *w, double noise,
                        const float *x, float *y, float *power)
{
    size_t stride = shape->stride, pitch = shape->pitch;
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
                store(power + n * pitch + j, least[n] * load(valid + j) + re * re + im * im);
        }
    }
}

static void demix(const sd_bin_shape *shape, const sd_complex *w, double noise, const float *x,
                  float *y, float *power)
{
/* The two calls of each sweep get loops of their own, with no tests in them. */
#define DEMIX(size)                                                                                \
    (!y       ? demix_sized(size, shape, w, noise, x, NULL, power)                                 \
     : !power ? demix_sized(size, shape, w, noise, x, y, NULL)                                     \
              : demix_sized(size, shape, w, noise, x, y, power))
    WITH_CONSTANT_SIZE(shape->channels, DEMIX);
}

typedef sd_complex matrix[SD_MATRIX_SIZE];

/* Fetches the piece of shape->upcoming that matches frames j of two of its rows. */
INLINE void prefetch(const sd_bin_shape *shape, int channel, size_t j)
{
    if (!shape->upcoming)
        return;
    const float *piece = shape->upcoming + 2 * (channel * shape->stride + j);
    __builtin_prefetch(piece, 0, 2);
    __builtin_prefetch(piece + WIDTH, 0, 2);
}

/* Entry (a, b) of the covariance of y under each output's weights. */
INLINE void weigh_pair(int size, const sd_bin_shape *shape, const float *y, int a, int b,
                       const float *weights, matrix *out)
{
    size_t stride = shape->stride;
    const float *first = y + 2 * a * stride, *second = y + 2 * b * stride;
    vfloat sum_re[MAX], sum_im[MAX];
    EACH (n, size)
        sum_re[n] = sum_im[n] = splat(0);
    for (size_t j = 0; j < stride; j += WIDTH) {
        vfloat a_re = load(first + j), a_im = load(first + stride + j);
        vfloat b_re = load(second + j), b_im = load(second + stride + j);
        if (a == 0 || (a == 1 && b == 2))
            prefetch(shape, a ? 0 : b, j);
        vfloat re = a_re * b_re + a_im * b_im, im = a_im * b_re - a_re * b_im;
        EACH (n, size) {
            vfloat weight = load(weights + n * shape->pitch + j);
            sum_re[n] += weight * re;
            sum_im[n] += weight * im;
        }
    }
    EACH (n, size) {
        out[n][a * size + b] =
            __builtin_complex((double)sum_lanes(sum_re[n]), (double)sum_lanes(sum_im[n]));
        out[n][b * size + a] = conj(out[n][a * size + b]);
    }
}

/* The diagonal entries, which are real, and the sum of each output's weights. */
INLINE void weigh_diagonal(int size, const sd_bin_shape *shape, const float *y,
                           const float *weights, matrix *out, double *total_weight)
{
    vfloat sums[MAX][MAX + 1];
    EACH (n, size)
        EACH (a, size + 1)
            sums[n][a] = splat(0);
    for (size_t j = 0; j < shape->stride; j += WIDTH)
        EACH (a, size + 1) {
            const float *row = y + 2 * (a % size) * shape->stride + j;
            vfloat power =
                a < size ? vnorm((vcomplex){load(row), load(row + shape->stride)}) : splat(1);
            EACH (n, size)
                sums[n][a] += load(weights + n * shape->pitch + j) * power;
        }
    EACH (n, size) {
        EACH (a, size)
            out[n][a * size + a] = sum_lanes(sums[n][a]);
        total_weight[n] = sum_lanes(sums[n][size]);
    }
}

INLINE void weigh_all(int size, const sd_bin_shape *shape, const float *y, const float *weights,
                      matrix *out, double *total_weight)
{
    weigh_diagonal(size, shape, y, weights, out, total_weight);
    for (int a = 0; a < size; a++)
        for (int b = a + 1; b < size; b++)
            weigh_pair(size, shape, y, a, b, weights, out);
}

/* The same for two channels, whose sums all fit in registers: one pass instead of two. */
INLINE void weigh_two(const sd_bin_shape *shape, const float *y, const float *weights, matrix *out,
                      double *total_weight)
{
    size_t stride = shape->stride;
    vfloat sums[2][5] = {0};
    for (size_t j = 0; j < stride; j += WIDTH) {
        vfloat a_re = load(y + j), a_im = load(y + stride + j);
        vfloat b_re = load(y + 2 * stride + j), b_im = load(y + 3 * stride + j);
        EACH (channel, 2)
            prefetch(shape, channel, j);
        vfloat terms[] = {a_re * a_re + a_im * a_im, b_re * b_re + b_im * b_im,
                          a_re * b_re + a_im * b_im, a_im * b_re - a_re * b_im, splat(1)};
        EACH (n, 2)
            EACH (k, 5)
                sums[n][k] += load(weights + n * shape->pitch + j) * terms[k];
    }
    EACH (n, 2) {
        out[n][0] = sum_lanes(sums[n][0]);
        out[n][3] = sum_lanes(sums[n][1]);
        out[n][1] = __builtin_complex((double)sum_lanes(sums[n][2]), (double)sum_lanes(sums[n][3]));
        out[n][2] = conj(out[n][1]);
        total_weight[n] = sum_lanes(sums[n][4]);
    }
}

/* Solves U v = target in place by elimination, which needs no pivoting for a positive definite U.
 * False if rounding has left U too near singular to trust. */
INLINE bool solve_definite(int size, sd_complex *u, sd_complex *v)
{
    double inverse_pivot[MAX], diagonal[MAX];
    EACH (k, size)
        diagonal[k] = creal(u[k * size + k]);
    EACH (k, size) {
        if (!(creal(u[k * size + k]) > 1e-5 * diagonal[k]))
            return false;
        inverse_pivot[k] = 1 / creal(u[k * size + k]);
        for (int row = k + 1; row < size; row++) {
            sd_complex factor = conj(u[k * size + row]) * inverse_pivot[k];
            for (int column = row; column < size; column++)
                u[row * size + column] -= sd_product(factor, u[k * size + column]);
            v[row] -= sd_product(factor, v[k]);
        }
    }
    EACH (step, size) {
        int k = size - 1 - step;
        for (int column = k + 1; column < size; column++)
            v[k] -= sd_product(u[k * size + column], v[column]);
        v[k] *= inverse_pivot[k];
    }
    return true;
}

/* The update runs on y rather than x, finding the T in W <- T W. The result is the same, but the
 * outputs are nearly uncorrelated where close microphones are nearly identical, so single-precision
 * sums are enough. T starts as the identity; `mixing` follows its inverse as each row changes. */
INLINE double project_sized(int size, const sd_bin_shape *shape, sd_complex *w, double noise,
                            const float *y, const float *weights)
{
    matrix u[MAX], old, gram, mixing;
    double total_weight[MAX], growth = 1;
    if (size == 2)
        weigh_two(shape, y, weights, u, total_weight);
    else
        weigh_all(size, shape, y, weights, u, total_weight);
    for (int a = 0; a < size; a++)
        EACH (b, size) {
            old[a * size + b] = w[a * size + b];
            mixing[a * size + b] = a == b;
            gram[a * size + b] = 0;
            EACH (m, size)
                gram[a * size + b] += sd_inner(w[a * size + m], w[b * size + m]);
        }

    for (int n = 0; n < size; n++) {
        sd_complex column[MAX], v[MAX];
        for (int i = 0; i < size * size; i++)
            u[n][i] += noise * total_weight[n] * gram[i];
        EACH (m, size)
            v[m] = column[m] = mixing[m * size + n];
        if (!solve_definite(size, u[n], v)) /* equation 22 */
            continue;
        double quadratic = 0;
        EACH (m, size)
            quadratic += creal(sd_inner(column[m], v[m]));
        if (!(quadratic > 0 && quadratic < INFINITY))
            continue;
        double gain = sqrt((double)shape->frames / quadratic); /* equation 23 */
        double shrink = 1 / (gain * quadratic);
        growth *= (double)shape->frames * quadratic;
        EACH (m, size) {
            sd_complex entry = 0, along = 0;
            EACH (k, size) {
                entry += sd_inner(old[k * size + m], v[k]);
                along += sd_inner(mixing[k * size + m], v[k]);
            }
            w[n * size + m] = gain * entry;
            along = (gain * along - (m == n)) * shrink;
            EACH (k, size)
                mixing[k * size + m] -= sd_product(column[k], along);
        }
    }
    return growth;
}

static double project(const sd_bin_shape *shape, sd_complex *w, double noise, const float *y,
                      const float *weights)
{
    double growth;
#define PROJECT(size) growth = project_sized(size, shape, w, noise, y, weights)
    WITH_CONSTANT_SIZE(shape->channels, PROJECT);
    return growth;
}

static void correlate(const sd_bin_shape *shape, const float *x, const float *y, sd_complex *out)
{
    size_t stride = shape->stride;
    for (int a = 0; a < shape->channels; a++)
        for (int b = 0; b < shape->channels; b++) {
            const float *first = x + 2 * a * stride, *second = y + 2 * b * stride;
            vcomplex sum = {0};
            for (size_t j = 0; j < stride; j += WIDTH)
                sum = vadd_product(sum, (vcomplex){load(first + j), load(first + stride + j)},
                                   (vcomplex){load(second + j), -load(second + stride + j)});
            *out++ = __builtin_complex((double)sum_lanes(sum.re), (double)sum_lanes(sum.im));
        }
}

/* A harmonic mean follows the quietest stretches, where only steady noise is left. */
static float steady_noise(const float *power, size_t frames)
{
    float inverses = 1e-15F;
    for (size_t j = 0; j + 4 <= frames; j += 4)
        inverses += 16 / (power[j] + power[j + 1] + power[j + 2] + power[j + 3]);
    return frames < 4 ? 0 : 3 * (float)frames / inverses;
}

/* Each image is its source plus an error, 20 dB below it plus steady noise. A Wiener gain gives the
 * posterior mean; what those means miss of the mix is shared by their posterior variances. */
static void reconcile(const sd_bin_shape *shape, const float *mix, float *images, float *scratch)
{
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
        vfloat doubt[MAX], all_doubt = {0};
        vcomplex kept[MAX], missing = {load(mix + j), load(mix + stride + j)};
        for (int n = 0; n < shape->channels; n++) {
            vfloat power = load(scratch + n * stride + j), error = 0.01F * power + noise[n];
            vfloat trust = power / (power + error);
            kept[n] = (vcomplex){trust * load(images + 2 * n * stride + j),
                                 trust * load(images + (2 * n + 1) * stride + j)};
            missing.re -= kept[n].re;
            missing.im -= kept[n].im;
            all_doubt += doubt[n] = trust * error;
        }
        for (int n = 0; n < shape->channels; n++) {
            vfloat share = doubt[n] / all_doubt;
            store(images + 2 * n * stride + j, kept[n].re + share * missing.re);
            store(images + (2 * n + 1) * stride + j, kept[n].im + share * missing.im);
        }
    }
}

const sd_demix_kernels_table SD_AT_LEVEL(sd_demix_kernels) = {demix, project, correlate, reconcile};
