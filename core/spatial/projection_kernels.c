/* The update runs on y rather than x, finding the T in W <- T W. The result is the same, but the
 * outputs are nearly uncorrelated where close microphones are nearly identical, so single-precision
 * sums are enough. Those sums have a frame in each lane, and the solving has a bin in each. */
#include "core/spatial/projection_kernels.h"

#include "core/kernels/vector.h"

#include <math.h>

enum { MAX = STEMD_MAX_MICROPHONES, BINS = WIDTH > 4 ? 4 : 2 };

typedef double vreal __attribute__((vector_size(BINS * sizeof(double))));
typedef int64_t vmask __attribute__((vector_size(BINS * sizeof(double))));
typedef struct {
    vreal re, im;
} number;
typedef number matrix[SD_MATRIX_SIZE];

/* ---- Covariances of y under each output's weights: upper triangles only ---- */

typedef struct {
    size_t stride, source_stride;
    const float *y, *weights, *upcoming;
    int lane;
    matrix *out;
    vreal *total_weight;
} weighing;

/* Fetches the piece of the upcoming bin that matches frames j of one row. Each pass takes a row, so
 * that the memory is kept busy throughout. */
INLINE void prefetch(const weighing *bin, int row, size_t j)
{
    __builtin_prefetch(bin->upcoming + row * bin->stride + j, 0, 2);
}

INLINE vcomplex output_at(const weighing *bin, int output, size_t j)
{
    const float *row = bin->y + 2 * output * bin->stride + j;
    return (vcomplex){load(row), load(row + bin->stride)};
}

INLINE vcomplex times_conjugate(vcomplex a, vcomplex b)
{
    return (vcomplex){a.re * b.re + a.im * b.im, a.im * b.re - a.re * b.im};
}

INLINE void weigh_pair(int size, const weighing *bin, int a, int b, int row)
{
    vcomplex sums[MAX];
    EACH (n, size)
        sums[n] = (vcomplex){};
    for (size_t j = 0; j < bin->stride; j += WIDTH) {
        prefetch(bin, row, j);
        vcomplex term = times_conjugate(output_at(bin, a, j), output_at(bin, b, j));
        EACH (n, size) {
            vfloat weight = load(bin->weights + n * bin->source_stride + j);
            sums[n].re += weight * term.re;
            sums[n].im += weight * term.im;
        }
    }
    EACH (n, size) {
        bin->out[n][a * size + b].re[bin->lane] = sum_lanes(sums[n].re);
        bin->out[n][a * size + b].im[bin->lane] = sum_lanes(sums[n].im);
    }
}

INLINE int separate_pairs(int size)
{
    return size > 2 ? size * (size - 1) / 2 : 0;
}

/* The diagonal entries, which are real, and the sum of each output's weights. For two channels the
 * one pair fits in the registers too. */
INLINE void weigh_diagonal(int size, const weighing *bin)
{
    int spare_rows = 2 * size - separate_pairs(size);
    int terms = size + (size == 2 ? 3 : 1);
    vfloat sums[MAX][MAX + 1];
    EACH (n, size)
        for (int k = 0; k < terms; k++)
            sums[n][k] = splat(0);
    for (size_t j = 0; j < bin->stride; j += WIDTH) {
        vfloat term[MAX + 1];
        EACH (row, spare_rows)
            prefetch(bin, row, j);
        EACH (a, size)
            term[a] = vnorm(output_at(bin, a, j));
        term[size] = splat(1);
        if (size == 2) {
            vcomplex pair = times_conjugate(output_at(bin, 0, j), output_at(bin, 1, j));
            term[3] = pair.re;
            term[4] = pair.im;
        }
        EACH (n, size)
            EACH (k, terms)
                sums[n][k] += load(bin->weights + n * bin->source_stride + j) * term[k];
    }
    EACH (n, size) {
        EACH (a, size) {
            bin->out[n][a * size + a].re[bin->lane] = sum_lanes(sums[n][a]);
            bin->out[n][a * size + a].im[bin->lane] = 0;
        }
        bin->total_weight[n][bin->lane] = sum_lanes(sums[n][size]);
        if (size == 2) {
            bin->out[n][1].re[bin->lane] = sum_lanes(sums[n][3]);
            bin->out[n][1].im[bin->lane] = sum_lanes(sums[n][4]);
        }
    }
}

INLINE void weigh(int size, const weighing *bin)
{
    weigh_diagonal(size, bin);
    for (int a = 0, row = 2 * size; separate_pairs(size) && a < size; a++)
        for (int b = a + 1; b < size; b++)
            weigh_pair(size, bin, a, b, row ? --row : 0);
}

/* ---- The update ---- */

/* sum + a b, sum - a b, and sum + a conj(b). */
INLINE number plus(number sum, number a, number b)
{
    return (number){.re = sum.re + a.re * b.re - a.im * b.im,
                    .im = sum.im + a.re * b.im + a.im * b.re};
}

INLINE number minus(number sum, number a, number b)
{
    return plus(sum, (number){.re = -a.re, .im = -a.im}, b);
}

INLINE number plus_inner(number sum, number a, number b)
{
    return plus(sum, a, (number){.re = b.re, .im = -b.im});
}

INLINE number scaled(number value, vreal gain)
{
    return (number){.re = value.re * gain, .im = value.im * gain};
}

INLINE vreal either(vmask condition, vreal yes, vreal no)
{
    return (vreal)((condition & (vmask)yes) | (~condition & (vmask)no));
}

INLINE void set_where(vmask condition, number *target, number value)
{
    *target = (number){.re = either(condition, value.re, target->re),
                       .im = either(condition, value.im, target->im)};
}

/* Solves U v = target in place by elimination, which needs no pivoting for a positive definite U.
 * False in the lanes where rounding has left U too near singular to trust. */
INLINE vmask solve_definite(int size, number *u, number *v)
{
    vreal inverse_pivot[MAX], diagonal[MAX];
    vmask regular = ~(vmask){};
    EACH (k, size)
        diagonal[k] = u[k * size + k].re;
    EACH (k, size) {
        regular &= u[k * size + k].re > 1e-5 * diagonal[k];
        inverse_pivot[k] = 1 / u[k * size + k].re;
        for (int row = k + 1; row < size; row++) {
            number factor =
                scaled((number){.re = u[k * size + row].re, .im = -u[k * size + row].im},
                       inverse_pivot[k]);
            for (int column = row; column < size; column++)
                u[row * size + column] =
                    minus(u[row * size + column], factor, u[k * size + column]);
            v[row] = minus(v[row], factor, v[k]);
        }
    }
    EACH (step, size) {
        int k = size - 1 - step;
        for (int column = k + 1; column < size; column++)
            v[k] = minus(v[k], u[k * size + column], v[column]);
        v[k] = scaled(v[k], inverse_pivot[k]);
    }
    return regular;
}

/* Fills row n of W. T starts as the identity, and `mixing` follows its inverse as each row changes.
 * Returns the factor by which |det W|^2 grew. */
INLINE vreal update_row(int size, int n, double frames, number *u, const number *old,
                        number *mixing, number *w)
{
    number column[MAX], v[MAX], quadratic = {};
    EACH (m, size)
        v[m] = column[m] = mixing[m * size + n];
    vmask sound = solve_definite(size, u, v); /* equation 22 */
    EACH (m, size)
        quadratic = plus_inner(quadratic, column[m], v[m]);
    sound &= (quadratic.re > 0) & (quadratic.re < INFINITY);
    vreal gain = frames / quadratic.re; /* equation 23 */
    EACH (lane, BINS)
        gain[lane] = sqrt(gain[lane]);
    vreal shrink = 1 / (gain * quadratic.re);
    EACH (m, size) {
        number entry = {}, along = {};
        EACH (k, size) {
            entry = plus_inner(entry, old[k * size + m], v[k]);
            along = plus_inner(along, mixing[k * size + m], v[k]);
        }
        set_where(sound, &w[n * size + m], scaled(entry, gain));
        along = scaled(along, gain);
        along.re -= (double)(m == n);
        along = scaled(along, shrink);
        EACH (k, size)
            set_where(sound, &mixing[k * size + m], minus(mixing[k * size + m], column[k], along));
    }
    return either(sound, frames * quadratic.re, 1 + (vreal){});
}

INLINE void project_group(int size, const sd_projection *task, size_t first)
{
    matrix u[MAX], old, w, gram, mixing;
    vreal total_weight[MAX], noise, growth = 1 + (vreal){};
    size_t stride = task->shape.stride, floats = 2 * size * stride;
    for (int lane = 0; lane < BINS; lane++) {
        /* Lanes past the last bin repeat it. */
        size_t bin = SD_MIN(first + lane, task->bins - 1);
        if (task->x)
            sd_demix_kernels()->demix(&task->shape, task->w + bin * size * size, 0,
                                      task->x + bin * floats, task->y, nullptr);
        weigh(size,
              &(weighing){.stride = stride,
                          .source_stride = task->shape.source_stride,
                          .y = task->y + (task->x ? 0 : bin * floats),
                          .weights = task->weights + bin * stride,
                          .upcoming = task->upcoming ? task->upcoming + bin * floats : task->y,
                          .lane = lane,
                          .out = u,
                          .total_weight = total_weight});
        noise[lane] = task->noise[bin];
        for (int i = 0; i < size * size; i++) {
            old[i].re[lane] = creal(task->w[bin * size * size + i]);
            old[i].im[lane] = cimag(task->w[bin * size * size + i]);
        }
    }
    for (int a = 0; a < size; a++)
        EACH (b, size) {
            w[a * size + b] = old[a * size + b];
            mixing[a * size + b] = (number){.re = (double)(a == b) + (vreal){}, .im = {}};
            gram[a * size + b] = (number){};
            for (int m = 0; b >= a && m < size; m++)
                gram[a * size + b] =
                    plus_inner(gram[a * size + b], old[a * size + m], old[b * size + m]);
        }
    for (int n = 0; n < size; n++) {
        EACH (a, size)
            for (int i = a * size + a; i < (a + 1) * size; i++) {
                u[n][i].re += noise * total_weight[n] * gram[i].re;
                u[n][i].im += noise * total_weight[n] * gram[i].im;
            }
        growth *= update_row(size, n, (double)task->shape.frames, u[n], old, mixing, w);
    }
    for (size_t bin = first, lane = 0; lane < BINS && bin < task->bins; bin++, lane++) {
        task->log_determinant[bin] += log(growth[lane]);
        for (int i = 0; i < size * size; i++)
            task->w[bin * size * size + i] = __builtin_complex(w[i].re[lane], w[i].im[lane]);
    }
}

static void project(const sd_projection *task)
{
#define PROJECT(size) project_group(size, task, first)
    for (size_t first = 0; first < task->bins; first += BINS) {
        WITH_CONSTANT_SIZE(task->shape.channels, PROJECT);
    }
}

const sd_projection_kernels_table SD_AT_LEVEL(sd_projection_kernels) = {project};
