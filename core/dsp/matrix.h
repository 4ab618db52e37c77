/* Small dense complex matrices, row-major and packed, of side at most STEMD_MAX_MICROPHONES. */
#ifndef SD_MATRIX_H
#define SD_MATRIX_H

#include "core/base/base.h"

#include <complex.h>

typedef double complex sd_complex;
enum { SD_MATRIX_SIZE = STEMD_MAX_MICROPHONES * STEMD_MAX_MICROPHONES };

/* a b and a conj(b), without the checks for infinities that make C's own product slow. */
static inline sd_complex sd_product(sd_complex a, sd_complex b)
{
    return __builtin_complex(creal(a) * creal(b) - cimag(a) * cimag(b),
                             creal(a) * cimag(b) + cimag(a) * creal(b));
}

static inline sd_complex sd_inner(sd_complex a, sd_complex b)
{
    return sd_product(a, conj(b));
}

static inline double sd_norm(sd_complex a)
{
    return creal(a) * creal(a) + cimag(a) * cimag(a);
}

void sd_matrix_identity(int size, sd_complex *out);

/* out = a b. `out` may be either input. */
void sd_matrix_multiply(int size, const sd_complex *a, const sd_complex *b, sd_complex *out);

void sd_matrix_adjoint(int size, const sd_complex *matrix, sd_complex *out);
/* Returns |det|; when that is zero, `inverse` is the identity. */
double sd_matrix_invert(int size, const sd_complex *matrix, sd_complex *inverse);

/* For a Hermitian matrix: eigenvalues, largest first, and the conjugated eigenvectors as rows. */
void sd_matrix_eigen(int size, const sd_complex *hermitian, double *values, sd_complex *rows);

/* For positive semi-definite matrices, whose eigenvalues or pivots are kept above 1e-14 of the
 * largest. The Hermitian square root; `out` may be the input. */
void sd_matrix_root(int size, const sd_complex *hermitian, sd_complex *out);
/* The lower triangular L of hermitian = L L^H, and its inverse. */
void sd_matrix_cholesky(int size, const sd_complex *hermitian, sd_complex *lower,
                        sd_complex *inverse);

#endif
