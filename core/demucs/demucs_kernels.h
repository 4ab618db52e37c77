/* The element-wise parts of Demucs. All take `count` rows of any `size`. */
#ifndef SD_DEMUCS_KERNELS_H
#define SD_DEMUCS_KERNELS_H

#include "core/dsp/dense.h"
#include "core/kernels/cpu.h"

/* (x - mean) gain weight + bias, with a weight and a bias for each column. */
typedef struct {
    float mean, gain;
    const float *weight, *bias;
} sd_normaliser;

typedef struct {
    double sum, squares;
} sd_moments;

typedef struct {
    sd_moments (*moments)(const float *values, size_t size);
    void (*normalise)(sd_view in, sd_view out, size_t count, size_t size, const sd_normaliser *by);
    /* out = GELU(in), or with `adds`, out += GELU(in). Within 1e-5. */
    void (*gelu)(sd_view in, sd_view out, size_t count, size_t size, bool adds);
    /* The first `size` of each row of `in` times the sigmoid of the next. With a normaliser, `in`
     * goes through that first, and the result is added to `out`. */
    void (*glu)(sd_view in, sd_view out, size_t count, size_t size, const sd_normaliser *by);
    /* Replaces scores, a multiple of SD_LANES, by 2^(score - highest), and returns their sum. */
    float (*odds)(float *scores, size_t size);
} sd_demucs_kernels_table;

SD_DECLARE_KERNELS(sd_demucs_kernels)

#endif
