/* Row operations of the source models. Rows are `stride` long, a multiple of SD_LANES, and `valid`
 * is a row that is one, and zero in its padding. */
#ifndef SD_SOURCE_KERNELS_H
#define SD_SOURCE_KERNELS_H

#include "core/kernels/cpu.h"

#include <stddef.h>

typedef struct {
    size_t rows, stride;
    const float *valid;
} sd_rows;

/* A generalised Gaussian of shape `beta`, whose scale r is modelled as r^domain (IDLMA equations 6,
 * 7).
 */
typedef struct {
    float beta, domain;
} sd_ggd;

/* What the kernel of that name fills in; any may be nullptr. */
typedef struct {
    float *weights;     /* 1 / c of IDLMA equation 20 */
    float *numerator;   /* (|y| / r)^beta / model */
    float *denominator; /* 1 / model */
    double *cost;       /* gains (2 / beta) (|y| / r)^beta + log r^2, as in IDLMA equation 15 */
} sd_ggd_terms;

typedef struct {
    void (*ggd_terms)(sd_rows shape, sd_ggd ggd, const float *power, const float *model,
                      sd_ggd_terms out);
    /* These two work on SD_TILE_BINS rows. `basis` is SD_TILE_BINS x bases and `activation` is
     * bases x stride. They give rows activation^T, and sums += basis^T rows. */
    void (*nmf_match)(const float *rows, const float *activation, size_t bases, size_t stride,
                      float *out);
    void (*nmf_gather)(const float *rows, const float *basis, size_t bases, size_t stride,
                       float *sums);
    /* values *= (numerator / denominator)^exponent, kept above a floor; any count. */
    void (*nmf_update)(float *values, const float *numerator, const float *denominator,
                       float exponent, size_t count);
    /* sum += each of the rows. */
    void (*add_rows)(sd_rows shape, const float *rows, float *sum);
    /* For one row of two powers: (a - b) / (a + b), centred and scaled to unit length. */
    void (*balance)(sd_rows shape, const float *a, const float *b, float *out);
    /* From -1 to 1: the mean product of two such balances, uncentred, weighted by sqrt(a + b). */
    float (*agreement)(sd_rows shape, const float *a, const float *b, const float *guide_a,
                       const float *guide_b);
} sd_source_kernels_table;

SD_DECLARE_KERNELS(sd_source_kernels)

#endif
