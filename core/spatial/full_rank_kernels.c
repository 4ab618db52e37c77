/* In double precision: close microphones make X too ill-conditioned for floats. */
#include "core/spatial/full_rank_kernels.h"

#include "core/kernels/vector.h"

#include <math.h>

enum { MAX = STEMD_MAX_CHANNELS, HALF = WIDTH / 2 };

typedef double vdouble __attribute__((vector_size(HALF * sizeof(double))));
typedef float vhalf __attribute__((vector_size(HALF * sizeof(float))));
typedef struct {
    vdouble re, im;
} wide;

INLINE vdouble widen(const float *from)
{
    vhalf value;
    memcpy(&value, from, sizeof value);
    return __builtin_convertvector(value, vdouble);
}

INLINE void narrow(float *to, vdouble value)
{
    vhalf narrowed = __builtin_convertvector(value, vhalf);
    memcpy(to, &narrowed, sizeof narrowed);
}

INLINE double total(vdouble value)
{
    double sum = 0;
    EACH (lane, HALF)
        sum += value[lane];
    return sum;
}

INLINE wide add_product(wide sum, wide a, wide b)
{
    return (wide){sum.re + a.re * b.re - a.im * b.im, sum.im + a.re * b.im + a.im * b.re};
}

INLINE wide spread(sd_complex value)
{
    return (wide){creal(value) - (vdouble){0}, cimag(value) - (vdouble){0}};
}

/* Gauss-Jordan elimination of a positive definite matrix, in place. Returns log2 det. */
INLINE vdouble invert(int size, wide matrix[MAX][MAX], double least_pivot)
{
    vdouble log_determinant = {0};
    for (int p = 0; p < size; p++) {
        float pivots[WIDTH] = {0};
        vdouble pivot = matrix[p][p].re, inverse = 1 / pivot;
        narrow(pivots, pivot);
        store(pivots, vlog2(vmax(load(pivots), splat((float)least_pivot))));
        log_determinant += widen(pivots);
        matrix[p][p] = spread(1);
        EACH (b, size)
            matrix[p][b] = (wide){matrix[p][b].re * inverse, matrix[p][b].im * inverse};
        for (int a = 0; a < size; a++) {
            if (a == p)
                continue;
            wide factor = {-matrix[a][p].re, -matrix[a][p].im};
            matrix[a][p] = spread(0);
            EACH (b, size)
                matrix[a][b] = add_product(matrix[a][b], factor, matrix[p][b]);
        }
    }
    return log_determinant;
}

/* A few frames at once. */
typedef struct {
    vdouble valid, variance[STEMD_MAX_SOURCES];
    wide inverse[MAX][MAX], z[MAX];
} frames;

INLINE vdouble solve(int size, const sd_full_rank_bin *bin, size_t j, frames *at)
{
    at->valid = widen(bin->shape.valid + j);
    for (int a = 0; a < size; a++)
        EACH (b, size)
            at->inverse[a][b] = spread(a == b ? bin->noise : 0);
    for (int n = 0; n < bin->sources; n++) {
        const sd_complex *r = bin->covariances + n * size * size;
        at->variance[n] = at->valid * widen(bin->variances + n * bin->shape.pitch + j);
        for (int a = 0; a < size; a++)
            EACH (b, size) {
                at->inverse[a][b].re += at->variance[n] * creal(r[a * size + b]);
                at->inverse[a][b].im += at->variance[n] * cimag(r[a * size + b]);
            }
    }
    vdouble cost = M_LN2 * at->valid * invert(size, at->inverse, bin->noise);
    wide x[MAX];
    EACH (a, size)
        x[a] = (wide){widen(bin->x + 2 * a * bin->shape.stride + j),
                      widen(bin->x + (2 * a + 1) * bin->shape.stride + j)};
    for (int a = 0; a < size; a++) {
        at->z[a] = spread(0);
        EACH (b, size)
            at->z[a] = add_product(at->z[a], at->inverse[a][b], x[b]);
        cost += x[a].re * at->z[a].re + x[a].im * at->z[a].im;
    }
    return cost;
}

INLINE void give_source(int size, const sd_full_rank_bin *bin, size_t j, const frames *at, int n)
{
    const sd_complex *r = bin->covariances + n * size * size;
    vdouble numerator = {0}, denominator = {0};
    for (int a = 0; a < size; a++) {
        wide filtered = spread(0);
        EACH (b, size) {
            filtered = add_product(filtered, spread(r[a * size + b]), at->z[b]);
            denominator += creal(r[a * size + b]) * at->inverse[a][b].re +
                           cimag(r[a * size + b]) * at->inverse[a][b].im;
        }
        numerator += at->z[a].re * filtered.re + at->z[a].im * filtered.im;
        if (bin->image && n == bin->imaged) {
            narrow(bin->image + 2 * a * bin->shape.stride + j, at->variance[n] * filtered.re);
            narrow(bin->image + (2 * a + 1) * bin->shape.stride + j, at->variance[n] * filtered.im);
        }
    }
    if (bin->numerator) {
        narrow(bin->numerator + n * bin->shape.pitch + j, numerator);
        narrow(bin->denominator + n * bin->shape.pitch + j, at->valid * denominator);
    }
}

INLINE double evaluate_sized(int size, const sd_full_rank_bin *bin)
{
    wide sums[STEMD_MAX_SOURCES * SD_MATRIX_SIZE][2];
    int entries = bin->pull ? bin->sources * size * size : 0;
    memset(sums, 0, entries * sizeof *sums);
    vdouble cost = {0};
    for (size_t j = 0; j < bin->shape.stride; j += HALF) {
        frames at;
        cost += solve(size, bin, j, &at);
        for (int n = 0; n < bin->sources; n++)
            if (bin->numerator || (bin->image && n == bin->imaged))
                give_source(size, bin, j, &at, n);
        for (int a = 0; entries && a < size; a++)
            for (int b = a; b < size; b++) {
                wide terms[] = {add_product(spread(0), at.z[a], (wide){at.z[b].re, -at.z[b].im}),
                                at.inverse[a][b]};
                for (int n = 0; n < bin->sources; n++)
                    EACH (k, 2) {
                        sums[(n * size + a) * size + b][k].re += at.variance[n] * terms[k].re;
                        sums[(n * size + a) * size + b][k].im += at.variance[n] * terms[k].im;
                    }
            }
    }
    for (int i = 0; i < entries; i++) {
        int a = i / size % size, b = i % size, upper = a > b ? i + (b - a) * (size - 1) : i;
        double sign = (a < b) - (a > b);
        bin->pull[i] = __builtin_complex(total(sums[upper][0].re), sign * total(sums[upper][0].im));
        bin->push[i] = __builtin_complex(total(sums[upper][1].re), sign * total(sums[upper][1].im));
    }
    return total(cost);
}

static double evaluate(const sd_full_rank_bin *bin)
{
    double cost;
#define EVALUATE(size) cost = evaluate_sized(size, bin)
    WITH_CONSTANT_SIZE(bin->shape.channels, EVALUATE);
    return cost;
}

const sd_full_rank_kernels_table SD_AT_LEVEL(sd_full_rank_kernels) = {evaluate};
