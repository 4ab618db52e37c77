/* In double precision: close microphones make X too ill-conditioned for floats. */
#include "core/spatial/full_rank_kernels.h"

#include "core/kernels/vector.h"

#include <math.h>

enum { MAX = STEMD_MAX_MICROPHONES, HALF = WIDTH / 2 };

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
    return (wide){.re = sum.re + a.re * b.re - a.im * b.im,
                  .im = sum.im + a.re * b.im + a.im * b.re};
}

INLINE wide spread(sd_complex value)
{
    return (wide){.re = creal(value) - (vdouble){}, .im = cimag(value) - (vdouble){}};
}

INLINE wide conjugate(wide value)
{
    return (wide){.re = value.re, .im = -value.im};
}

/* Hermitian matrices keep only their upper triangle. */
typedef wide hermitian[MAX][MAX];

#define EACH_UPPER(a, b, size)                                                                     \
    EACH (a, size)                                                                                 \
        EACH (b, size)                                                                             \
            if ((b) >= (a))

INLINE wide entry(hermitian matrix, int a, int b)
{
    return a <= b ? matrix[a][b] : conjugate(matrix[b][a]);
}

/* Sweeping a positive definite matrix on every pivot leaves minus its inverse, and keeps it
 * Hermitian on the way. Returns log2 det. */
INLINE vdouble negate_and_invert(int size, hermitian matrix, double least_pivot)
{
    float pivots[MAX * HALF] = {};
    EACH (p, size) {
        vdouble inverse = 1 / matrix[p][p].re;
        narrow(pivots + p * HALF, matrix[p][p].re);
        wide column[MAX], scaled[MAX];
        EACH (a, size) {
            column[a] = entry(matrix, a, p);
            scaled[a] = (wide){.re = column[a].re * inverse, .im = column[a].im * inverse};
        }
        EACH_UPPER (a, b, size) {
            if (a != p && b != p)
                matrix[a][b] = add_product(matrix[a][b], scaled[a],
                                           (wide){.re = -column[b].re, .im = column[b].im});
            else
                matrix[a][b] = a == b   ? (wide){.re = -inverse, .im = {}}
                               : b == p ? scaled[a]
                                        : conjugate(scaled[b]);
        }
    }
    for (int i = 0; i < size * HALF; i += WIDTH)
        store(pivots + i, vlog2(vmax(load(pivots + i), splat((float)least_pivot))));
    vdouble log_determinant = {};
    EACH (p, size)
        log_determinant += widen(pivots + p * HALF);
    return log_determinant;
}

/* A few frames at once. */
typedef struct {
    vdouble valid, variance[STEMD_MAX_SOURCES];
    hermitian minus_inverse, outer; /* -X^-1, and z z^H */
    wide z[MAX];
} frames;

INLINE vdouble solve(int size, const sd_full_rank_bin *bin, size_t j, frames *at)
{
    at->valid = widen(bin->shape.valid + j);
    EACH_UPPER (a, b, size)
        at->minus_inverse[a][b] = spread(a == b ? bin->noise : 0);
    for (int n = 0; n < bin->sources; n++) {
        const sd_complex *r = bin->covariances + n * size * size;
        vdouble variance = at->variance[n] =
            at->valid * widen(bin->variances + n * bin->shape.source_stride + j);
        EACH_UPPER (a, b, size) {
            at->minus_inverse[a][b].re += variance * creal(r[a * size + b]);
            if (a != b)
                at->minus_inverse[a][b].im += variance * cimag(r[a * size + b]);
        }
    }
    vdouble cost = M_LN2 * at->valid * negate_and_invert(size, at->minus_inverse, bin->noise);
    wide minus_x[MAX];
    EACH (a, size)
        minus_x[a] = (wide){.re = -widen(bin->x + 2 * a * bin->shape.stride + j),
                            .im = -widen(bin->x + (2 * a + 1) * bin->shape.stride + j)};
    EACH (a, size) {
        at->minus_inverse[a][a].im = (vdouble){};
        at->z[a] = spread(0);
        EACH (b, size)
            at->z[a] = add_product(at->z[a], entry(at->minus_inverse, a, b), minus_x[b]);
        cost -= minus_x[a].re * at->z[a].re + minus_x[a].im * at->z[a].im;
    }
    EACH_UPPER (a, b, size)
        at->outer[a][b] = add_product(spread(0), at->z[a], conjugate(at->z[b]));
    return cost;
}

/* tr(R M), for two Hermitian matrices. */
INLINE vdouble trace_with(int size, const sd_complex *r, hermitian matrix)
{
    vdouble on_diagonal = {}, real = {}, imaginary = {};
    EACH_UPPER (a, b, size) {
        *(a == b ? &on_diagonal : &real) += creal(r[a * size + b]) * matrix[a][b].re;
        if (a != b)
            imaginary += cimag(r[a * size + b]) * matrix[a][b].im;
    }
    return on_diagonal + 2 * (real + imaginary);
}

INLINE void give_image(int size, const sd_full_rank_bin *bin, size_t j, const frames *at)
{
    const sd_complex *r = bin->covariances + bin->imaged * size * size;
    vdouble variance = at->variance[bin->imaged];
    for (int a = 0; a < size; a++) {
        wide filtered = spread(0);
        EACH (b, size)
            filtered = add_product(filtered, spread(r[a * size + b]), at->z[b]);
        narrow(bin->image + 2 * a * bin->shape.stride + j, variance * filtered.re);
        narrow(bin->image + (2 * a + 1) * bin->shape.stride + j, variance * filtered.im);
    }
}

/* A Hermitian matrix has as many real numbers as entries: the imaginary parts go below the
 * diagonal. */
INLINE void accumulate(int size, vdouble *sums, vdouble weight, hermitian matrix)
{
    EACH_UPPER (a, b, size) {
        sums[a * size + b] += weight * matrix[a][b].re;
        if (a != b)
            sums[b * size + a] += weight * matrix[a][b].im;
    }
}

INLINE void unpack(int size, const vdouble *sums, sd_complex *out)
{
    for (int a = 0; a < size; a++)
        for (int b = a; b < size; b++) {
            out[a * size + b] = __builtin_complex(total(sums[a * size + b]),
                                                  a == b ? 0 : total(sums[b * size + a]));
            out[b * size + a] = conj(out[a * size + b]);
        }
}

INLINE double evaluate_sized(int size, const sd_full_rank_bin *bin)
{
    vdouble numerator_sums[STEMD_MAX_SOURCES * SD_MATRIX_SIZE],
        denominator_sums[STEMD_MAX_SOURCES * SD_MATRIX_SIZE];
    int summed = bin->numerator_sum ? bin->sources : 0, area = size * size;
    memset(numerator_sums, 0, summed * area * sizeof *numerator_sums);
    memset(denominator_sums, 0, summed * area * sizeof *denominator_sums);
    vdouble cost = {};
    for (size_t j = 0; j < bin->shape.stride; j += HALF) {
        frames at;
        cost += solve(size, bin, j, &at);
        for (int n = 0; bin->numerator && n < bin->sources; n++) {
            const sd_complex *r = bin->covariances + n * area;
            narrow(bin->numerator + n * bin->shape.source_stride + j,
                   trace_with(size, r, at.outer));
            narrow(bin->denominator + n * bin->shape.source_stride + j,
                   -at.valid * trace_with(size, r, at.minus_inverse));
        }
        if (bin->image)
            give_image(size, bin, j, &at);
        for (int n = 0; n < summed; n++) {
            accumulate(size, numerator_sums + n * area, at.variance[n], at.outer);
            accumulate(size, denominator_sums + n * area, -at.variance[n], at.minus_inverse);
        }
    }
    for (int n = 0; n < summed; n++) {
        unpack(size, numerator_sums + n * area, bin->numerator_sum + n * area);
        unpack(size, denominator_sums + n * area, bin->denominator_sum + n * area);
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
