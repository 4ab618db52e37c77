/* Each CPU level's kernels against the equations, written plainly in double precision. */
#include "core/kernels/kernels.h"
#include "core/kernels/product_kernels.h"
#include "core/source/source_model.h"
#include "core/spatial/full_rank_kernels.h"
#include "core/spatial/polish_kernels.h"
#include "core/spatial/projection_kernels.h"
#include "tests/support/audio_files.h"

#include <math.h>
#include <string.h>

enum { FRAMES = 75, STRIDE = 80, MAX = STEMD_MAX_MICROPHONES, BASES = 7 };

static float valid[STRIDE];
static sd_random random_numbers = {3};

static void fill_rows(float *rows, int count, double low, double high)
{
    for (int i = 0; i < count * STRIDE; i++) {
        valid[i % STRIDE] = i % STRIDE < FRAMES;
        rows[i] = valid[i % STRIDE] * (float)sd_random_uniform(&random_numbers, low, high);
    }
}

static sd_complex random_complex()
{
    double real = sd_random_normal(&random_numbers);
    return real + I * sd_random_normal(&random_numbers);
}

static sd_complex point(const float *rows, int channel, int frame)
{
    return rows[2 * channel * STRIDE + frame] + I * rows[(2 * channel + 1) * STRIDE + frame];
}

static void assert_close(sd_complex actual, sd_complex expected, double tolerance)
{
    if (!(cabs(actual - expected) <= tolerance * (1 + cabs(expected))))
        fail_msg("got %g%+gi, expected %g%+gi", creal(actual), cimag(actual), creal(expected),
                 cimag(expected));
}

/* Equations 20 to 23 for one source. Returns its part of equation 15. */
static double plain_projection(int size, int n, double beta, const float *x, const float *variance,
                               sd_complex *w)
{
    sd_complex u[SD_MATRIX_SIZE] = {}, product[SD_MATRIX_SIZE], inverse[SD_MATRIX_SIZE],
               quadratic = 0;
    double cost = 0;
    for (int j = 0; j < FRAMES; j++) {
        sd_complex y = 0;
        for (int m = 0; m < size; m++)
            y += w[n * size + m] * point(x, m, j);
        double r = sqrt((double)variance[j]), c = pow(r, beta) * pow(cabs(y), 2 - beta);
        cost += 2 / beta * (pow(cabs(y) / r, beta) + log(pow(r, beta)));
        for (int i = 0; i < size * size; i++)
            u[i] += point(x, i / size, j) * conj(point(x, i % size, j)) / c / FRAMES;
    }
    sd_matrix_multiply(size, w, u, product);
    sd_matrix_invert(size, product, inverse);
    for (int i = 0; i < size * size; i++)
        quadratic += conj(inverse[i / size * size + n]) * u[i] * inverse[i % size * size + n];
    for (int m = 0; m < size; m++)
        w[n * size + m] = conj(inverse[m * size + n]) / sqrt(creal(quadratic));
    return cost;
}

static void check_projection(sd_cpu level, int size, double beta)
{
    float x[2 * MAX * STRIDE], y[2 * MAX * STRIDE], power[MAX * STRIDE], variances[MAX * STRIDE],
        weights[MAX * STRIDE];
    sd_complex w[SD_MATRIX_SIZE], expected[SD_MATRIX_SIZE], ignored[SD_MATRIX_SIZE];
    fill_rows(x, 2 * size, -1, 1);
    fill_rows(variances, size, 0.05, 3);
    for (int i = 0; i < size * size; i++)
        expected[i] = w[i] = (i % (size + 1) == 0) + 0.2 * random_complex();
    double before = sd_matrix_invert(size, w, ignored), cost = 0, expected_cost = 0;
    for (int n = 0; n < size; n++)
        expected_cost += plain_projection(size, n, beta, x, variances + n * STRIDE, expected);

    sd_bin_shape shape = {.channels = size,
                          .frames = FRAMES,
                          .stride = STRIDE,
                          .source_stride = STRIDE,
                          .valid = valid};
    sd_demix_kernels_at(level)->demix(&shape, w, 0, x, y, power);
    sd_source_kernels_at(level)->ggd_terms(
        (sd_rows){size, STRIDE, valid}, (sd_ggd){.beta = (float)beta, .domain = 2}, power,
        variances, (sd_ggd_terms){.weights = weights, .cost = &cost});
    double growth = 0;
    sd_projection_kernels_at(level)->project(&(sd_projection){.shape = shape,
                                                              .bins = 1,
                                                              .noise = &(double){},
                                                              .y = y,
                                                              .weights = weights,
                                                              .upcoming = nullptr,
                                                              .w = w,
                                                              .log_determinant = &growth,
                                                              .x = nullptr});
    for (int i = 0; i < size * size; i++)
        assert_close(w[i], expected[i], 1e-4);
    assert_close(cost, expected_cost, 1e-5);
    assert_close(growth, 2 * log(sd_matrix_invert(size, expected, ignored) / before), 1e-4);
}

static void iterative_projection_follows_equations_15_and_20_to_23(void **)
{
    static const double betas[] = {2, 1.94, 1, 0.3};
    for (sd_cpu level = 0; level <= sd_cpu_level(); level++)
        for (int size = 2; size <= MAX; size++)
            for (size_t i = 0; i < SD_COUNT(betas); i++)
                check_projection(level, size, betas[i]);
}

static void check_nmf(sd_cpu level, float exponent)
{
    const sd_source_kernels_table *kernels = sd_source_kernels_at(level);
    float basis[STRIDE], activation[BASES * STRIDE], rows[SD_TILE_BINS * STRIDE],
        product[SD_TILE_BINS * STRIDE];
    float matches[SD_TILE_BINS * BASES], sums[BASES * STRIDE] = {}, updated[FRAMES];
    fill_rows(basis, 1, 0, 1);
    fill_rows(activation, BASES, 0.1, 1);
    fill_rows(rows, SD_TILE_BINS, 0.1, 1);
    memcpy(updated, basis, sizeof updated);
    sd_operands operands =
        sd_dense_operands(SD_TILE_BINS, STRIDE, BASES, basis, activation, product);
    sd_product_kernels_at(level)->multiply(&operands);
    kernels->nmf_match(rows, activation, BASES, STRIDE, matches);
    kernels->nmf_gather(rows, basis, BASES, STRIDE, sums);
    kernels->nmf_update(updated, rows, activation, exponent, FRAMES);
    double plain_product[SD_TILE_BINS * STRIDE] = {}, plain_matches[SD_TILE_BINS * BASES] = {},
                                        plain_sums[BASES * STRIDE] = {};
    for (int b = 0; b < SD_TILE_BINS; b++)
        for (int k = 0; k < BASES; k++)
            for (int j = 0; j < STRIDE; j++) {
                plain_product[b * STRIDE + j] +=
                    (double)basis[b * BASES + k] * activation[k * STRIDE + j];
                plain_matches[b * BASES + k] +=
                    (double)rows[b * STRIDE + j] * activation[k * STRIDE + j];
                plain_sums[k * STRIDE + j] += (double)basis[b * BASES + k] * rows[b * STRIDE + j];
            }
    for (size_t i = 0; i < SD_COUNT(product); i++)
        assert_close(product[i], plain_product[i], 1e-6);
    for (size_t i = 0; i < SD_COUNT(matches); i++)
        assert_close(matches[i], plain_matches[i], 1e-6);
    for (size_t i = 0; i < SD_COUNT(sums); i++)
        assert_close(sums[i], plain_sums[i], 1e-6);
    for (int j = 0; j < FRAMES; j++)
        assert_close(updated[j], basis[j] * pow((double)rows[j] / activation[j], exponent), 1e-6);
}

static void nmf_kernels_are_the_matrix_products(void **)
{
    for (sd_cpu level = 0; level <= sd_cpu_level(); level++) {
        check_nmf(level, 0.5F);
        check_nmf(level, 0.34F);
    }
}

static void cholesky_factors_and_square_roots_multiply_back(void **)
{
    for (int size = 1; size <= MAX; size++) {
        sd_complex any[SD_MATRIX_SIZE], adjoint[SD_MATRIX_SIZE], hermitian[SD_MATRIX_SIZE],
            lower[SD_MATRIX_SIZE], inverse[SD_MATRIX_SIZE], root[SD_MATRIX_SIZE];
        for (int i = 0; i < size * size; i++)
            any[i] = random_complex();
        sd_matrix_adjoint(size, any, adjoint);
        sd_matrix_multiply(size, any, adjoint, hermitian);
        sd_matrix_cholesky(size, hermitian, lower, inverse);
        sd_matrix_root(size, hermitian, root);
        sd_matrix_multiply(size, root, root, root);
        sd_matrix_multiply(size, inverse, lower, inverse);
        sd_matrix_adjoint(size, lower, adjoint);
        sd_matrix_multiply(size, lower, adjoint, lower);
        for (int i = 0; i < size * size; i++) {
            assert_close(lower[i], hermitian[i], 1e-9);
            assert_close(root[i], hermitian[i], 1e-9);
            assert_close(inverse[i], i % (size + 1) == 0, 1e-9);
        }
    }
}

enum { SOURCES = 3 };

/* Checks one frame's outputs, adds to the sums for source 0, and returns the frame's cost. */
static double plain_full_rank(const sd_full_rank_bin *bin, int j, sd_complex *numerator_sum,
                              sd_complex *denominator_sum)
{
    int size = bin->shape.channels;
    sd_complex model[SD_MATRIX_SIZE] = {}, inverse[SD_MATRIX_SIZE], z[MAX] = {}, numerator = 0,
               denominator = 0, image = 0, cost;
    for (int i = 0; i < SOURCES * size * size; i++)
        model[i % (size * size)] +=
            bin->variances[i / (size * size) * STRIDE + j] * bin->covariances[i];
    for (int a = 0; a < size; a++)
        model[a * size + a] += bin->noise;
    cost = log(sd_matrix_invert(size, model, inverse));
    for (int i = 0; i < size * size; i++)
        z[i / size] += inverse[i] * point(bin->x, i % size, j);
    for (int a = 0; a < size; a++) {
        cost += conj(point(bin->x, a, j)) * z[a];
        image += bin->variances[j] * bin->covariances[a] * z[a];
        for (int b = 0; b < size; b++) {
            numerator += conj(z[a]) * bin->covariances[a * size + b] * z[b];
            denominator += inverse[a * size + b] * bin->covariances[b * size + a];
            numerator_sum[a * size + b] += bin->variances[j] * z[a] * conj(z[b]);
            denominator_sum[a * size + b] += bin->variances[j] * inverse[a * size + b];
        }
    }
    assert_close(bin->numerator[j], numerator, 1e-6);
    assert_close(bin->denominator[j], denominator, 1e-6);
    assert_close(point(bin->image, 0, j), image, 1e-6);
    return creal(cost);
}

static void check_full_rank(sd_cpu level, int size)
{
    float x[2 * MAX * STRIDE], image[2 * MAX * STRIDE], variances[SOURCES * STRIDE],
        numerator[SOURCES * STRIDE], denominator[SOURCES * STRIDE];
    sd_complex covariances[SOURCES * SD_MATRIX_SIZE], numerator_sums[SOURCES * SD_MATRIX_SIZE],
        denominator_sums[SOURCES * SD_MATRIX_SIZE];
    fill_rows(x, 2 * size, -1, 1);
    fill_rows(variances, SOURCES, 0.05, 3);
    for (int n = 0; n < SOURCES; n++) {
        sd_complex direction[MAX];
        for (int a = 0; a < size; a++)
            direction[a] = random_complex();
        for (int i = 0; i < size * size; i++)
            covariances[n * size * size + i] =
                direction[i / size] * conj(direction[i % size]) + (i % (size + 1) ? 0 : 0.1);
    }
    sd_full_rank_bin bin = {.shape = {.channels = size,
                                      .frames = FRAMES,
                                      .stride = STRIDE,
                                      .source_stride = STRIDE,
                                      .valid = valid},
                            .sources = SOURCES,
                            .noise = 1e-3,
                            .x = x,
                            .variances = variances,
                            .covariances = covariances,
                            .numerator = numerator,
                            .denominator = denominator,
                            .numerator_sum = numerator_sums,
                            .denominator_sum = denominator_sums,
                            .image = image,
                            .imaged = 0};
    double cost = sd_full_rank_kernels_at(level)->evaluate(&bin), expected_cost = 0;
    sd_complex numerator_sum[SD_MATRIX_SIZE] = {}, denominator_sum[SD_MATRIX_SIZE] = {};
    for (int j = 0; j < FRAMES; j++)
        expected_cost += plain_full_rank(&bin, j, numerator_sum, denominator_sum);
    assert_close(cost, expected_cost, 1e-6);
    for (int i = 0; i < size * size; i++) {
        assert_close(numerator_sums[i], numerator_sum[i], 1e-9);
        assert_close(denominator_sums[i], denominator_sum[i], 1e-9);
    }
}

static void the_full_rank_kernel_follows_its_definitions(void **)
{
    for (sd_cpu level = 0; level <= sd_cpu_level(); level++)
        for (int size = 1; size <= MAX; size++)
            check_full_rank(level, size);
}

static void polishing_finds_the_determinant_of_its_filters(void **)
{
    enum { SIZE = 3, BINS = 32, PITCH = STRIDE / 2 };
    float spectra[SIZE * SIZE * STRIDE], *filters[SIZE];
    const float steps[SIZE] = {0.2F, -0.1F, 0.3F};
    fill_rows(spectra, SIZE * SIZE, -1, 1);
    for (int n = 0; n < SIZE; n++)
        filters[n] = spectra + n * SIZE * STRIDE;
    double expected = 0;
    for (int k = 0; k < BINS; k++) {
        sd_complex matrix[SD_MATRIX_SIZE], inverse[SD_MATRIX_SIZE];
        for (int i = 0; i < SIZE * SIZE; i++)
            matrix[i] = (i % (SIZE + 1) == 0) -
                        steps[i / SIZE] *
                            (spectra[i * STRIDE + 2 * k] + I * spectra[i * STRIDE + 2 * k + 1]);
        expected += 2 * log(sd_matrix_invert(SIZE, matrix, inverse));
    }
    for (sd_cpu level = 0; level <= sd_cpu_level(); level++)
        assert_close(
            sd_polish_kernels_at(level)->log_determinant(filters, steps, SIZE, PITCH, BINS),
            expected, 1e-5);
}

int main()
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(iterative_projection_follows_equations_15_and_20_to_23),
        cmocka_unit_test(nmf_kernels_are_the_matrix_products),
        cmocka_unit_test(cholesky_factors_and_square_roots_multiply_back),
        cmocka_unit_test(the_full_rank_kernel_follows_its_definitions),
        cmocka_unit_test(polishing_finds_the_determinant_of_its_filters),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
