/* The lead model's fixed parts: its frequency and pitch axes, and the spectra that it builds on. */
#ifndef SD_IMM_DICTIONARY_H
#define SD_IMM_DICTIONARY_H

#include "core/dsp/stft.h"

#include <math.h>

/* Groups of neighbouring STFT bins, from bin 0 up. A row of bands is padded to `stride`. */
typedef struct {
    size_t count, stride;
    size_t *edges; /* band b holds the bins from edges[b] up to edges[b + 1] */
} sd_imm_bands;

/* Bands widen by one bin every `knee` bins; with INFINITY each is one bin. Check arena->failed. */
sd_imm_bands sd_imm_bands_make(size_t bins, double knee, sd_arena *arena);

/* Adds `weight` times each band's mean power to `row`. */
void sd_imm_bands_add(const sd_imm_bands *bands, const float complex *spectrum, float weight,
                      float *row);

/* Pitches at equal steps of a musical scale. */
typedef struct {
    double lowest; /* Hz */
    int steps;     /* to a semitone */
    int count;
} sd_imm_scale;

static inline double sd_imm_scale_hz(const sd_imm_scale *scale, int step)
{
    return scale->lowest * exp2(step / (12.0 * scale->steps));
}

static inline double sd_imm_scale_step(const sd_imm_scale *scale, double hz)
{
    return 12.0 * scale->steps * log2(hz / scale->lowest);
}

/* The shortest scale from `lowest` that reaches `highest`. */
sd_imm_scale sd_imm_scale_make(double lowest, double highest, int steps);

/* Harmonic h of the KLGLOTT88 glottal flow's derivative, for a pitch of 1 Hz. */
double complex sd_imm_glottal_harmonic(int harmonic);

/* W0: for each pitch, a row with the glottal source's power as `stft` sees it, peaking at 1.
 * Owned by `arena`; nullptr when out of memory. */
float *sd_imm_source_spectra(const sd_imm_scale *scale, const sd_stft *stft, int rate,
                             const sd_imm_bands *bands, sd_arena *arena);

/* WΓ: `count` rows, each a Hann bump that overlaps the next by three quarters. As above. */
float *sd_imm_bump_spectra(int count, const sd_imm_bands *bands, sd_arena *arena);

#endif
