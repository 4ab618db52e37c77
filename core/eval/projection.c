/* A projection's energy is |L^-1 b|^2, where b holds the target's correlations with the delayed
 * signals and L L' is their Gram matrix G. G is block Toeplitz, so the generalised Schur algorithm
 * gives L a column at a time without forming either: with Z a shift down by one block,
 * G - Z G Z' = U U' - V V' for a U and a V that are only one block wide. */
#include "core/eval/projection.h"

#include <cblas.h>
#include <lapacke.h>
#include <math.h>
#include <string.h>

enum { MAX_WIDTH = STEMD_MAX_IMAGES * STEMD_MAX_MICROPHONES };

/* Matrices are column-major. Row lag * width + i stands for signal i, at unit energy, delayed. */
typedef struct {
    int width, rows, targets;
    double *u, *v; /* rows x width */
    double *b;     /* rows x targets */
    double *work;  /* rows */
} schur;

static double unit_scale(const sd_correlations *correlations, int signal)
{
    double energy = *sd_correlation(correlations, signal, signal);
    return energy > 0 ? 1 / sqrt(energy) : 0;
}

static void fill_column(const schur *s, const sd_correlations *correlations, int first, int signal,
                        double scale, double *column)
{
    for (int i = 0; i < s->width; i++) {
        const double *lags = sd_correlation(correlations, first + i, signal);
        double factor = scale * unit_scale(correlations, first + i);
        for (int lag = 0; lag < SD_EVAL_TAPS; lag++)
            column[lag * s->width + i] = factor * lags[lag];
    }
}

/* U is G's first block column over its top block's Cholesky factor; V is U without that block. */
static bool start(const schur *s, const sd_correlations *correlations, int first, double ridge)
{
    for (int j = 0; j < s->targets; j++)
        fill_column(s, correlations, first, correlations->delayed + j, 1, s->b + j * s->rows);
    for (int j = 0; j < s->width; j++) {
        double *column = s->u + j * s->rows;
        fill_column(s, correlations, first, first + j, unit_scale(correlations, first + j), column);
        memset(column, 0, j * sizeof *column);
        column[j] = 1 + ridge;
    }
    if (LAPACKE_dpotrf_work(LAPACK_COL_MAJOR, 'L', s->width, s->u, s->rows) != 0)
        return false;
    cblas_dtrsm(CblasColMajor, CblasRight, CblasLower, CblasTrans, CblasNonUnit, s->rows - s->width,
                s->width, 1, s->u, s->rows, s->u + s->width, s->rows);
    memcpy(s->v, s->u, (size_t)s->rows * s->width * sizeof *s->v);
    for (int j = 0; j < s->width; j++)
        memset(s->v + j * s->rows, 0, s->width * sizeof *s->v);
    return true;
}

/* Reflects the columns so that, of the top row, only the first is left. */
static void gather_top_row(const schur *s, double *top, int height)
{
    double reflector[MAX_WIDTH], tau;
    cblas_dcopy(s->width, top, s->rows, reflector, 1);
    LAPACKE_dlarfg_work(s->width, reflector, reflector + 1, 1, &tau);
    reflector[0] = 1;
    cblas_dgemv(CblasColMajor, CblasNoTrans, height, s->width, 1, top, s->rows, reflector, 1, 0,
                s->work, 1);
    cblas_dger(CblasColMajor, height, s->width, -tau, s->work, 1, reflector, 1, top, s->rows);
}

/* Zeroes v[0] by a hyperbolic rotation, in the mixed form, which is the stable one. False when
 * rounding has left G indefinite. */
static bool cancel_top(double *u, double *v, int height)
{
    double rho = v[0] / u[0];
    if (!(fabs(rho) < 1))
        return false;
    double shrink = sqrt((1 - rho) * (1 + rho));
    cblas_daxpy(height, -rho, v, 1, u, 1);
    cblas_dscal(height, 1 / shrink, u, 1);
    cblas_dscal(height, shrink, v, 1);
    cblas_daxpy(height, -rho, u, 1, v, 1);
    return true;
}

static bool eliminate(const schur *s, double *energies)
{
    memset(energies, 0, s->targets * sizeof *energies);
    for (int row = 0; row < s->rows; row++) {
        int height = s->rows - row, kept = SD_MAX(height - s->width, 0);
        double *column = s->u + row, solved[MAX_WIDTH];
        gather_top_row(s, column, height);
        gather_top_row(s, s->v + row, height);
        if (!cancel_top(column, s->v + row, height))
            return false;
        /* `column` is now L's: one step of forward substitution, then apply Z to it. */
        for (int j = 0; j < s->targets; j++) {
            solved[j] = s->b[j * s->rows + row] / column[0];
            energies[j] += solved[j] * solved[j];
        }
        cblas_dger(CblasColMajor, height, s->targets, -1, column, 1, solved, 1, s->b + row,
                   s->rows);
        memmove(column + height - kept, column, kept * sizeof *column);
        memset(column, 0, (height - kept) * sizeof *column);
    }
    return true;
}

stemd_status sd_project(const sd_correlations *correlations, int first, int count, double *energies,
                        stemd_error *error)
{
    /* G is singular for a panned mono source, and nearly so for a low-passed one. The least ridge
     * that outweighs rounding leaves out only what lies more than 100 dB down. */
    static const double ridges[] = {1e-14, 1e-13, 1e-12, 1e-11, 1e-10, 1e-8, 1e-6};
    sd_arena arena = {};
    schur s = {.width = count,
               .rows = count * SD_EVAL_TAPS,
               .targets = correlations->signals - correlations->delayed};
    s.u = sd_arena_alloc(&arena, s.rows * s.width, sizeof(double));
    s.v = sd_arena_alloc(&arena, s.rows * s.width, sizeof(double));
    s.b = sd_arena_alloc(&arena, s.rows * s.targets, sizeof(double));
    s.work = sd_arena_alloc(&arena, s.rows, sizeof(double));
    bool allocated = !arena.failed, solved = false;
    for (size_t i = 0; allocated && !solved && i < SD_COUNT(ridges); i++)
        solved = start(&s, correlations, first, ridges[i]) && eliminate(&s, energies);
    sd_arena_free(&arena);
    if (!allocated)
        return sd_out_of_memory(error);
    return solved ? STEMD_OK
                  : stemd_fail(error, STEMD_ERR_UNSUITABLE,
                               "the references are too ill-conditioned to project on");
}
