/* The hot loops of the lead model and its trackers. */
#ifndef SD_IMM_KERNELS_H
#define SD_IMM_KERNELS_H

#include "core/kernels/cpu.h"

#include <stddef.h>

enum { SD_IMM_MEDIAN_WIDTH = 11 };

/* Counts are multiples of SD_LANES, except in `update`. */
typedef struct {
    /* With D = pan * lead + backing + least, the two halves of the Itakura-Saito gradient:
     * upper = power / D^2 and lower = 1 / D. */
    void (*gradient)(const float *power, const float *lead, float pan, const float *backing,
                     float least, float *upper, float *lower, size_t count);
    /* The sum of r - ln r - 1, where r = power * lower. */
    double (*divergence)(const float *power, const float *lower, size_t count);
    /* values *= upper / lower, where 0 / 0 is 1. */
    void (*update)(float *values, const float *upper, const float *lower, size_t count);
    /* out[i] = the median of the SD_IMM_MEDIAN_WIDTH values from in[i]. */
    void (*median)(const float *in, float *out, size_t count);
    /* out[i] = the greatest of `least` and in[i + d] - costs[|d|], for all |d| < reach. */
    void (*best_move)(const float *in, const float *costs, int reach, float least, float *out,
                      size_t count);
} sd_imm_kernels_table;

SD_DECLARE_KERNELS(sd_imm_kernels)

#endif
