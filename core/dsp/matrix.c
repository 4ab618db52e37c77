#include "core/dsp/matrix.h"

#include <lapacke.h>
#include <math.h>
#include <string.h>

void sd_matrix_identity(int size, sd_complex *out)
{
    for (int i = 0; i < size * size; i++)
        out[i] = i % (size + 1) == 0;
}

void sd_matrix_multiply(int size, const sd_complex *a, const sd_complex *b, sd_complex *out)
{
    sd_complex product[SD_MATRIX_SIZE];
    for (int row = 0; row < size; row++)
        for (int column = 0; column < size; column++) {
            sd_complex sum = 0;
            for (int k = 0; k < size; k++)
                sum += sd_product(a[row * size + k], b[k * size + column]);
            product[row * size + column] = sum;
        }
    memcpy(out, product, (size_t)size * size * sizeof *out);
}

void sd_matrix_adjoint(int size, const sd_complex *matrix, sd_complex *out)
{
    for (int row = 0; row < size; row++)
        for (int column = 0; column < size; column++)
            out[row * size + column] = conj(matrix[column * size + row]);
}

static double invert_two(const sd_complex *m, sd_complex *inverse)
{
    sd_complex determinant = sd_product(m[0], m[3]) - sd_product(m[1], m[2]);
    sd_complex factor = conj(determinant) / sd_norm(determinant);
    const sd_complex adjugate[] = {m[3], -m[1], -m[2], m[0]};
    for (int i = 0; i < 4; i++)
        inverse[i] = sd_product(adjugate[i], factor);
    return sqrt(sd_norm(determinant));
}

/* LAPACK sees the transpose, whose inverse is the inverse's transpose. */
static double invert_any(int size, const sd_complex *matrix, sd_complex *inverse)
{
    sd_complex factors[SD_MATRIX_SIZE];
    lapack_int pivots[STEMD_MAX_MICROPHONES];
    memcpy(factors, matrix, (size_t)size * size * sizeof *factors);
    sd_matrix_identity(size, inverse);
    LAPACKE_zgesv_work(LAPACK_COL_MAJOR, size, size, factors, size, pivots, inverse, size);
    double determinant = 1;
    for (int i = 0; i < size; i++)
        determinant *= sqrt(sd_norm(factors[i * size + i]));
    return determinant;
}

double sd_matrix_invert(int size, const sd_complex *matrix, sd_complex *inverse)
{
    double determinant =
        size == 2 ? invert_two(matrix, inverse) : invert_any(size, matrix, inverse);
    if (determinant > 0)
        return determinant;
    sd_matrix_identity(size, inverse);
    return 0;
}

static void eigen_two(const sd_complex *m, double *values, sd_complex *rows)
{
    double mean = creal(m[0] + m[3]) / 2, half_gap = creal(m[0] - m[3]) / 2;
    double radius = sqrt(half_gap * half_gap + sd_norm(m[1]));
    values[0] = mean + radius;
    values[1] = mean - radius;
    /* Of the two ways to write the first eigenvector, take the one that does not cancel. */
    sd_complex first = half_gap >= 0 ? half_gap + radius + 1e-150 : m[1];
    sd_complex second = half_gap >= 0 ? conj(m[1]) : radius - half_gap;
    double gain = 1 / sqrt(sd_norm(first) + sd_norm(second));
    rows[0] = gain * conj(first);
    rows[1] = gain * conj(second);
    rows[2] = -gain * second;
    rows[3] = gain * first;
}

void sd_matrix_eigen(int size, const sd_complex *hermitian, double *values, sd_complex *rows)
{
    if (size == 2) {
        eigen_two(hermitian, values, rows);
        return;
    }
    /* LAPACK sees the conjugate, and sorts upwards; negating sorts downwards. */
    sd_complex work[SD_MATRIX_SIZE];
    double real_work[3 * STEMD_MAX_MICROPHONES];
    for (int i = 0; i < size * size; i++)
        rows[i] = -hermitian[i];
    LAPACKE_zheev_work(LAPACK_COL_MAJOR, 'V', 'U', size, rows, size, values, work, SD_MATRIX_SIZE,
                       real_work);
    for (int i = 0; i < size; i++)
        values[i] = -values[i];
}

static const double LEAST_SHARE = 1e-14, LEAST = 1e-60;

void sd_matrix_root(int size, const sd_complex *hermitian, sd_complex *out)
{
    double values[STEMD_MAX_MICROPHONES];
    sd_complex rows[SD_MATRIX_SIZE];
    sd_matrix_eigen(size, hermitian, values, rows);
    memset(out, 0, (size_t)size * size * sizeof *out);
    for (int k = 0; k < size; k++) {
        double weight = sqrt(fmax(values[k], fmax(LEAST_SHARE * values[0], LEAST)));
        for (int a = 0; a < size; a++)
            for (int b = 0; b < size; b++)
                out[a * size + b] += weight * sd_inner(rows[k * size + b], rows[k * size + a]);
    }
}

void sd_matrix_cholesky(int size, const sd_complex *hermitian, sd_complex *lower,
                        sd_complex *inverse)
{
    double least = LEAST;
    for (int a = 0; a < size; a++)
        least = SD_MAX(least, LEAST_SHARE * creal(hermitian[a * size + a]));
    memset(lower, 0, (size_t)size * size * sizeof *lower);
    sd_matrix_identity(size, inverse);
    for (int a = 0; a < size; a++) {
        for (int b = 0; b <= a; b++) {
            sd_complex rest = hermitian[a * size + b];
            for (int k = 0; k < b; k++)
                rest -= sd_inner(lower[a * size + k], lower[b * size + k]);
            lower[a * size + b] =
                b < a ? rest / creal(lower[b * size + b]) : sqrt(SD_MAX(creal(rest), least));
        }
        for (int b = 0; b <= a; b++) {
            for (int k = b; k < a; k++)
                inverse[a * size + b] -= sd_product(lower[a * size + k], inverse[k * size + b]);
            inverse[a * size + b] /= creal(lower[a * size + a]);
        }
    }
}
