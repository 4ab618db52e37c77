/* Overlap-save: a signal's new block meets each delayed signal's block and the history before it,
 * and their cross-spectra add up over the whole recording, so each pair is inverted only once. */
#include "core/eval/correlator.h"

#include <complex.h>
#include <fftw3.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

enum { SIZE = SD_EVAL_TAPS + SD_CORRELATOR_BLOCK, BINS = SIZE / 2 + 1, PITCH = SIZE / 2 + 4 };

struct sd_correlator {
    int delayed, signals;
    fftw_plan forward, inverse;
    double *samples;         /* SIZE */
    double *histories;       /* SIZE for each delayed signal, ending with its latest block */
    double complex *spectra; /* PITCH for each signal, then for one history */
    double complex *sums;    /* PITCH for each pair */
    double *values;
    sd_arena arena;
};

/* FFTW's double-precision planner is process-wide and not thread-safe. */
static pthread_mutex_t planner_lock = PTHREAD_MUTEX_INITIALIZER;

sd_correlator *sd_correlator_create(int delayed, int signals)
{
    sd_correlator *self = calloc(1, sizeof *self);
    if (!self)
        return nullptr;
    size_t pairs = (size_t)delayed * signals;
    self->delayed = delayed;
    self->signals = signals;
    self->samples = sd_arena_alloc(&self->arena, SIZE, sizeof(double));
    self->histories = sd_arena_alloc(&self->arena, delayed * SIZE, sizeof(double));
    self->spectra = sd_arena_alloc(&self->arena, (signals + 1) * PITCH, sizeof(double complex));
    self->sums = sd_arena_alloc(&self->arena, pairs * PITCH, sizeof(double complex));
    self->values = sd_arena_alloc(&self->arena, pairs * SD_EVAL_TAPS, sizeof(double));
    if (self->arena.failed) {
        sd_correlator_destroy(self);
        return nullptr;
    }
    pthread_mutex_lock(&planner_lock);
    self->forward = fftw_plan_dft_r2c_1d(SIZE, self->samples, self->spectra, FFTW_ESTIMATE);
    self->inverse = fftw_plan_dft_c2r_1d(SIZE, self->spectra, self->samples, FFTW_ESTIMATE);
    pthread_mutex_unlock(&planner_lock);
    return self;
}

void sd_correlator_destroy(sd_correlator *correlator)
{
    if (!correlator)
        return;
    pthread_mutex_lock(&planner_lock);
    fftw_destroy_plan(correlator->forward);
    fftw_destroy_plan(correlator->inverse);
    pthread_mutex_unlock(&planner_lock);
    sd_arena_free(&correlator->arena);
    free(correlator);
}

static void widen(double *to, const float *from)
{
    for (int t = 0; t < SD_CORRELATOR_BLOCK; t++)
        to[t] = from[t];
}

/* sum += conj(a) * b, spelled out because C's complex product checks for infinities. */
static void add_cross_spectrum(double complex *restrict sum, const double complex *a,
                               const double complex *b)
{
    for (int f = 0; f < BINS; f++)
        sum[f] += __builtin_complex(creal(a[f]) * creal(b[f]) + cimag(a[f]) * cimag(b[f]),
                                    creal(a[f]) * cimag(b[f]) - cimag(a[f]) * creal(b[f]));
}

void sd_correlator_add(sd_correlator *correlator, const float *block)
{
    int signals = correlator->signals;
    double complex *spectra = correlator->spectra, *past = spectra + signals * PITCH;
    for (int j = 0; j < signals; j++) {
        widen(correlator->samples + SD_EVAL_TAPS, block + j * SD_CORRELATOR_BLOCK);
        fftw_execute_dft_r2c(correlator->forward, correlator->samples, spectra + j * PITCH);
    }
    for (int i = 0; i < correlator->delayed; i++) {
        double *history = correlator->histories + i * SIZE;
        memcpy(history, history + SD_CORRELATOR_BLOCK, SD_EVAL_TAPS * sizeof *history);
        widen(history + SD_EVAL_TAPS, block + i * SD_CORRELATOR_BLOCK);
        fftw_execute_dft_r2c(correlator->forward, history, past);
        for (int j = 0; j < signals; j++)
            add_cross_spectrum(correlator->sums + (i * signals + j) * PITCH, past,
                               spectra + j * PITCH);
    }
}

sd_correlations sd_correlator_finish(sd_correlator *correlator)
{
    for (int pair = 0; pair < correlator->delayed * correlator->signals; pair++) {
        fftw_execute_dft_c2r(correlator->inverse, correlator->sums + pair * PITCH,
                             correlator->samples);
        for (int lag = 0; lag < SD_EVAL_TAPS; lag++)
            correlator->values[pair * SD_EVAL_TAPS + lag] = correlator->samples[lag] / SIZE;
    }
    return (sd_correlations){.delayed = correlator->delayed,
                             .signals = correlator->signals,
                             .values = correlator->values};
}
