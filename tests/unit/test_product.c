/* The matrix product at every CPU level, in floats and in fixed point. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "core/base/base.h"
#include "core/kernels/product_kernels.h"

#include <math.h>
#include <string.h>

enum {
    MOST_ROWS = 15,
    MOST_COLUMNS = 8 * SD_LANES,
    MOST_INNER = 7 * SD_LANES,
    STRIDE = MOST_COLUMNS + 3
};

/* Each row of `b` is a column of the product's. */
typedef struct {
    size_t rows, columns, inner;
    float a[MOST_ROWS * MOST_INNER], b[MOST_COLUMNS * MOST_INNER], bias[MOST_COLUMNS];
} problem;

/* The worst error, as a share of the two lengths whose product bounds each sum. */
static double worst_error(const sd_product_kernels_table *kernels, const problem *p, bool fixed)
{
    static float a[MOST_ROWS * MOST_INNER], b[MOST_COLUMNS * MOST_INNER],
        columns[MOST_INNER * MOST_COLUMNS], out[MOST_ROWS * STRIDE];
    float row_scales[MOST_ROWS], column_scales[MOST_COLUMNS];
    size_t words = fixed ? p->inner / 2 : p->inner;
    sd_operands operands =
        sd_dense_operands(p->rows, p->columns, words, fixed ? a : p->a, columns, out);
    operands.out_stride = STRIDE;
    operands.bias = p->bias;
    if (fixed) {
        kernels->quantise(p->a, p->inner, p->rows, p->inner, a, row_scales);
        kernels->quantise(p->b, p->inner, p->columns, p->inner, b, column_scales);
        operands.row_scales = row_scales;
        operands.column_scales = column_scales;
    }
    for (size_t i = 0; i < words * p->columns; i++)
        memcpy(&columns[i % words * p->columns + i / words], (fixed ? b : p->b) + i, sizeof(float));
    kernels->multiply(&operands);
    double worst = 0;
    for (size_t row = 0; row < p->rows; row++)
        for (size_t column = 0; column < p->columns; column++) {
            double sum = p->bias[column], a_squares = 0, b_squares = 0;
            for (size_t k = 0; k < p->inner; k++) {
                double x = p->a[row * p->inner + k], y = p->b[column * p->inner + k];
                sum += x * y;
                a_squares += x * x;
                b_squares += y * y;
            }
            double error =
                fabs(out[row * STRIDE + column] - sum) / (sqrt(a_squares * b_squares) + 1);
            worst = error <= worst ? worst : error;
            assert_true(isfinite(worst));
        }
    return worst;
}

static void any_shape_gives_the_sums(void **)
{
    static problem p;
    sd_random random = {1};
    for (int trial = 0; trial < 30; trial++) {
        p.rows = 1 + trial % MOST_ROWS;
        p.columns = SD_LANES * (1 + trial % (MOST_COLUMNS / SD_LANES));
        p.inner = SD_LANES * (2 + sd_random_below(&random, MOST_INNER / SD_LANES - 1));
        for (size_t i = 0; i < SD_COUNT(p.b); i++) {
            p.b[i] = (float)sd_random_normal(&random);
            p.a[i % SD_COUNT(p.a)] = (float)(1e3 * sd_random_normal(&random));
            p.bias[i % SD_COUNT(p.bias)] = (float)sd_random_normal(&random);
        }
        /* The sums that come nearest to overflowing, a lone peak, and silence. */
        for (size_t k = 0; k < p.inner; k++) {
            p.b[k] = -p.a[k];
            p.b[p.inner + k] = k == (size_t)trial ? -5 : 0;
            p.b[2 * p.inner + k] = 0;
        }
        for (sd_cpu level = 0; level <= sd_cpu_level(); level++) {
            assert_true(worst_error(sd_product_kernels_at(level), &p, false) < 1e-6);
            assert_true(worst_error(sd_product_kernels_at(level), &p, true) < 1e-4);
        }
    }
}

int main()
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(any_shape_gives_the_sums)};
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
