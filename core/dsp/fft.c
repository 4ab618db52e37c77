#include "core/dsp/fft.h"

#include "core/base/base.h"

#include <fftw3.h>
#include <pthread.h>
#include <stdlib.h>

struct sd_fft {
    fftwf_plan forward, inverse;
};

/* FFTW's planner is process-wide and not thread-safe. */
static pthread_mutex_t planner_lock = PTHREAD_MUTEX_INITIALIZER;

sd_fft *sd_fft_create(size_t size)
{
    sd_arena arena = {0};
    float *samples = sd_arena_floats(&arena, size);
    float complex *spectrum = sd_arena_alloc(&arena, size / 2 + 1, sizeof *spectrum);
    sd_fft *fft = arena.failed ? NULL : malloc(sizeof *fft);
    if (fft) {
        /* A measured plan would depend on timing, and so would the samples. */
        pthread_mutex_lock(&planner_lock);
        fft->forward = fftwf_plan_dft_r2c_1d((int)size, samples, spectrum, FFTW_ESTIMATE);
        fft->inverse = fftwf_plan_dft_c2r_1d((int)size, spectrum, samples, FFTW_ESTIMATE);
        pthread_mutex_unlock(&planner_lock);
    }
    sd_arena_free(&arena);
    return fft;
}

void sd_fft_destroy(sd_fft *fft)
{
    if (!fft)
        return;
    pthread_mutex_lock(&planner_lock);
    fftwf_destroy_plan(fft->forward);
    fftwf_destroy_plan(fft->inverse);
    pthread_mutex_unlock(&planner_lock);
    free(fft);
}

void sd_fft_forward(const sd_fft *fft, float *samples, float complex *spectrum)
{
    fftwf_execute_dft_r2c(fft->forward, samples, spectrum);
}

void sd_fft_inverse(const sd_fft *fft, float complex *spectrum, float *samples)
{
    fftwf_execute_dft_c2r(fft->inverse, spectrum, samples);
}

size_t sd_fft_fast_size(size_t size)
{
    static const size_t primes[] = {2, 3, 5, 7};
    for (size_t eighth = SD_MAX((size + 7) / 8, 1);; eighth++) {
        size_t rest = eighth;
        for (size_t i = 0; i < SD_COUNT(primes); i++)
            while (rest % primes[i] == 0)
                rest /= primes[i];
        if (rest == 1)
            return 8 * eighth;
    }
}
