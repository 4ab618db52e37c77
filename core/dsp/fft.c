#include "core/dsp/fft.h"

#include "core/base/base.h"
#include "core/kernels/kernels.h"

#include <fftw3.h>
#include <math.h>
#include <pthread.h>
#include <stdlib.h>

/* An even number of real samples goes through a complex FFT of half the size, and a vector kernel
 * then untangles the result. That is about a third quicker than FFTW's own real transforms, and
 * takes no time to plan. Odd sizes use those. */
struct sd_fft {
    size_t size;
    fftwf_plan forward, inverse;
    float complex *twiddles; /* nullptr for an odd size */
    sd_arena arena;
};

/* FFTW's planner is process-wide and not thread-safe. */
static pthread_mutex_t planner_lock = PTHREAD_MUTEX_INITIALIZER;

/* A measured plan would depend on timing, and so would the samples. */
static void plan(sd_fft *fft, float *samples, float complex *spectrum)
{
    int size = (int)fft->size;
    pthread_mutex_lock(&planner_lock);
    if (fft->twiddles) {
        fft->forward = fftwf_plan_dft_1d(size / 2, (float complex *)samples, spectrum, FFTW_FORWARD,
                                         FFTW_ESTIMATE);
        fft->inverse = fftwf_plan_dft_1d(size / 2, spectrum, (float complex *)samples,
                                         FFTW_BACKWARD, FFTW_ESTIMATE | FFTW_DESTROY_INPUT);
    } else {
        fft->forward = fftwf_plan_dft_r2c_1d(size, samples, spectrum, FFTW_ESTIMATE);
        fft->inverse = fftwf_plan_dft_c2r_1d(size, spectrum, samples, FFTW_ESTIMATE);
    }
    pthread_mutex_unlock(&planner_lock);
}

sd_fft *sd_fft_create(size_t size)
{
    sd_fft *fft = calloc(1, sizeof *fft);
    if (!fft)
        return nullptr;
    sd_arena examples = {};
    float *samples = sd_arena_floats(&examples, size);
    float complex *spectrum = sd_arena_alloc(&examples, size / 2 + 1, sizeof *spectrum);
    fft->size = size;
    if (size % 2 == 0)
        fft->twiddles = sd_arena_alloc(&fft->arena, size / 4 + SD_LANES, sizeof *fft->twiddles);
    double complex turn = cexp(-2 * M_PI * I / (double)size), twiddle = -I;
    for (size_t k = 0; fft->twiddles && k <= size / 4; k++, twiddle *= turn)
        fft->twiddles[k] = (float complex)twiddle;
    if (!examples.failed && !fft->arena.failed)
        plan(fft, samples, spectrum);
    sd_arena_free(&examples);
    if (fft->forward && fft->inverse)
        return fft;
    sd_fft_destroy(fft);
    return nullptr;
}

void sd_fft_destroy(sd_fft *fft)
{
    if (!fft)
        return;
    pthread_mutex_lock(&planner_lock);
    fftwf_destroy_plan(fft->forward);
    fftwf_destroy_plan(fft->inverse);
    pthread_mutex_unlock(&planner_lock);
    sd_arena_free(&fft->arena);
    free(fft);
}

void sd_fft_forward(const sd_fft *fft, float *samples, float complex *spectrum)
{
    if (!fft->twiddles) {
        fftwf_execute_dft_r2c(fft->forward, samples, spectrum);
        return;
    }
    fftwf_execute_dft(fft->forward, (float complex *)samples, spectrum);
    float even = crealf(spectrum[0]), odd = cimagf(spectrum[0]);
    spectrum[0] = even + odd;
    spectrum[fft->size / 2] = even - odd;
    sd_kernels()->untangle((float *)spectrum, (const float *)fft->twiddles, fft->size / 2, false);
}

void sd_fft_inverse(const sd_fft *fft, float complex *spectrum, float *samples)
{
    if (!fft->twiddles) {
        fftwf_execute_dft_c2r(fft->inverse, spectrum, samples);
        return;
    }
    float first = crealf(spectrum[0]), last = crealf(spectrum[fft->size / 2]);
    spectrum[0] = __builtin_complex(first + last, first - last);
    sd_kernels()->untangle((float *)spectrum, (const float *)fft->twiddles, fft->size / 2, true);
    fftwf_execute_dft(fft->inverse, spectrum, (float complex *)samples);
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
