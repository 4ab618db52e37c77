/* Non-negative low-rank spectrograms, one a source: basis x activation (IDLMA equation 7).
 *
 * Whatever the spatial model, the cost's gradient with respect to a modelled value splits into a
 * `denominator` less a `numerator`, and the multiplicative updates need only those two. A basis
 * belongs to one bin, so it is updated tile by tile; activations wait for the end of the sweep. */
#ifndef SD_NMF_H
#define SD_NMF_H

#include "core/source/source_kernels.h"
#include "core/source/source_model.h"

enum { SD_MAX_BASES = 128 };

typedef struct {
    int sources;
    size_t bins, bases, stride; /* bins: rounded up to whole tiles */
    float exponent;             /* of the updates */
    float *basis;               /* sources x bins x bases */
    float *activation;          /* sources x bases x stride */
    float *sums;                /* SD_CHUNKS x (numerator, denominator) x like `activation` */
} sd_nmf;

/* Starts from uniform random values. Check arena->failed. */
void sd_nmf_init(sd_nmf *nmf, const sd_spectrogram *x, int sources, size_t bases, float exponent,
                 sd_random *random, sd_arena *arena);

/* Takes whichever factors `start` has. */
void sd_nmf_set(sd_nmf *nmf, const stemd_start *start);

/* `rows`, `numerator` and `denominator` are SD_TILE_BINS rows each. */
void sd_nmf_rows(const sd_nmf *nmf, int source, const sd_tile *tile, float *rows);
void sd_nmf_update_basis(sd_nmf *nmf, int source, const sd_tile *tile, float *numerator,
                         float *denominator);
void sd_nmf_gather(sd_nmf *nmf, int source, const sd_tile *tile, float *numerator,
                   float *denominator);
void sd_nmf_update_activations(sd_nmf *nmf);

/* ILRMA's source model: output n is a generalised Gaussian scaled by the NMF's source n, and any
 * further outputs are steady background. nullptr when out of memory. */
sd_source_model *sd_low_rank_model(sd_nmf *nmf, sd_ggd ggd, sd_arena *arena);

/* The exponent that keeps that model's cost from rising. */
static inline float sd_low_rank_exponent(sd_ggd ggd)
{
    return ggd.domain / (ggd.beta + ggd.domain);
}

#endif
