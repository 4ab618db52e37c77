/* Real FFTs in single precision. Only this and core/eval/correlator.c know FFTW. */
#ifndef SD_FFT_H
#define SD_FFT_H

#include <complex.h>
#include <stddef.h>

/* C's own complex product checks for infinities, which is slow and does not vectorise. */
static inline float complex sd_times(float complex a, float complex b)
{
    return __builtin_complex(crealf(a) * crealf(b) - cimagf(a) * cimagf(b),
                             crealf(a) * cimagf(b) + cimagf(a) * crealf(b));
}

static inline float sd_power(float complex value)
{
    return crealf(value) * crealf(value) + cimagf(value) * cimagf(value);
}

typedef struct sd_fft sd_fft;

/* nullptr when out of memory. One sd_fft may run on many threads at once. */
sd_fft *sd_fft_create(size_t size);
void sd_fft_destroy(sd_fft *fft);

/* Both arrays start on a 64-byte boundary; `spectrum` has size / 2 + 1 bins. */
void sd_fft_forward(const sd_fft *fft, float *samples, float complex *spectrum);
/* Unnormalised: gives `size` times the signal. Overwrites `spectrum`. */
void sd_fft_inverse(const sd_fft *fft, float complex *spectrum, float *samples);

/* The least size from `size` up that transforms quickly: 8 times a product of 2s, 3s, 5s and 7s. */
size_t sd_fft_fast_size(size_t size);

#endif
