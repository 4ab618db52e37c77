/* Array kernels that belong to no one model. */
#ifndef SD_KERNELS_H
#define SD_KERNELS_H

#include "core/kernels/cpu.h"

#include <stddef.h>

typedef struct {
    /* out = a * b, and out += a * b. */
    void (*multiply)(float *out, const float *a, const float *b, size_t count);
    void (*multiply_add)(float *out, const float *a, const float *b, size_t count);
    /* out = keep * out + factor * in; with `keep` zero, out may hold anything. */
    void (*blend)(float *out, float keep, const float *in, float factor, size_t count);
    /* values = max(values + added, least). */
    void (*lift)(float *values, float added, float least, size_t count);
    /* out = sum over k of gains[k * gain_step] * (the `count` values at in + k * in_step), for a
     * count that is a multiple of SD_LANES. */
    void (*combine)(const float *in, size_t in_step, const float *gains, size_t gain_step,
                    int terms, size_t count, float *out);

    /* Bins 1 to half - 1, in place, between the FFT of `half` sample pairs and that of the real
     * samples. twiddles[k] = -i exp(-i pi k / half), interleaved, for k up to half / 2. */
    void (*untangle)(float *spectrum, const float *twiddles, size_t half, bool inverse);
    /* Transposes between SD_LANES interleaved spectra, `frame_stride` floats apart, and the rows of
     * a spectrogram: real parts at rows + bin * bin_step, imaginary parts `stride` further. */
    void (*frames_to_rows)(const float *frames, size_t frame_stride, float *rows, size_t stride,
                           size_t bin_step, size_t bins);
    void (*rows_to_frames)(const float *rows, size_t stride, size_t bin_step, float *frames,
                           size_t frame_stride, size_t bins);
} sd_kernels_table;

SD_DECLARE_KERNELS(sd_kernels)

#endif
