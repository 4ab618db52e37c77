#include "core/spatial/polish_kernels.h"

#include "core/kernels/vector.h"

#include <math.h>

static void sum_products(float *out, const float *a, const float *b, int terms, size_t count)
{
    for (size_t k = 0; k < 2 * count; k += WIDTH) {
        vfloat total = {};
        for (size_t at = k; at < 2 * terms * count; at += 2 * count)
            total = pairs_add_product(total, load(a + at), load(b + at), false);
        store(out + k, total);
    }
}

static void correlate(float *sums, bool add, const float *a, const float *b, int terms,
                      size_t count)
{
    for (int term = 0; term < terms; term++, sums += 2 * count, b += 2 * count)
        for (size_t k = 0; k < 2 * count; k += WIDTH)
            store(sums + k, pairs_add_product(add ? load(sums + k) : splat(0), load(a + k),
                                              load(b + k), true));
}

static void add_paired_powers(float *power, const float *spectrum, size_t count)
{
    for (size_t k = 0; k < count; k += WIDTH) {
        vfloat low = vnorm(load_interleaved(spectrum + 4 * k)),
               high = vnorm(load_interleaved(spectrum + 4 * k + 2 * WIDTH));
        store(power + k, load(power + k) + __builtin_shufflevector(low, high, UNZIP(0)) +
                             __builtin_shufflevector(low, high, UNZIP(1)));
    }
}

/* The matrices are near the identity, so elimination needs no pivoting. */
static double log_determinant(float *const *filters, const float *steps, int size, size_t stride,
                              size_t count)
{
    double total = 0;
    for (size_t k = 0; k < count; k += WIDTH) {
        vcomplex matrix[STEMD_MAX_MICROPHONES][STEMD_MAX_MICROPHONES];
        for (int n = 0; n < size; n++)
            for (int m = 0; m < size; m++) {
                vcomplex entry = load_interleaved(filters[n] + 2 * (m * stride + k));
                matrix[n][m] =
                    (vcomplex){(float)(n == m) - steps[n] * entry.re, -steps[n] * entry.im};
            }
        for (int p = 0; p < size; p++) {
            vfloat pivot = vnorm(matrix[p][p]) + 1e-12F;
            vcomplex minus_inverse = {-matrix[p][p].re / pivot, matrix[p][p].im / pivot};
            total += sum_lanes(vlog2(pivot));
            for (int n = p + 1; n < size; n++) {
                vcomplex factor = vadd_product((vcomplex){}, matrix[n][p], minus_inverse);
                for (int m = p + 1; m < size; m++)
                    matrix[n][m] = vadd_product(matrix[n][m], factor, matrix[p][m]);
            }
        }
    }
    return M_LN2 * total;
}

const sd_polish_kernels_table SD_AT_LEVEL(sd_polish_kernels) = {
    .sum_products = sum_products,
    .correlate = correlate,
    .add_paired_powers = add_paired_powers,
    .log_determinant = log_determinant};
