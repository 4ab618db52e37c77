/* Durrieu's instantaneous mixture model (IMM) of a lead over an accompaniment.
 *
 * Channel c's power is modelled as
 *
 *     D_c = α_c² (H0 W0) ⊙ (HΦ HΓ WΓ) + HM diag(β_c²) WM
 *
 * and fitted by multiplicative updates under the Itakura-Saito divergence. Every matrix is the
 * transpose of the paper's, so that a frame or a spectrum is one row. */
#ifndef SD_IMM_MODEL_H
#define SD_IMM_MODEL_H

#include "core/imm/dictionary.h"

enum { SD_IMM_SILENT = -1 };

typedef struct {
    sd_imm_bands bands;
    sd_imm_scale scale;
    const float *source_spectra;    /* W0 */
    const float *unvoiced_spectrum; /* one more row of W0 */
    const float *bump_spectra;      /* WΓ; nullptr for filters of any shape */
    int bumps, filters, bases;
    int reach;   /* steps of the scale that stay free on each side of the melody */
    float least; /* added to the power and to D */
} sd_imm_design;

typedef struct {
    const sd_imm_design *design;
    size_t frames;
    int channels;
    float *power; /* channels x frames x stride; `least` in the padding */

    /* H0 holds `width` atoms of each frame, from first_atom[frame] (or SD_IMM_SILENT) up. */
    int width;
    int *first_atom;                       /* nullptr while H0 holds every atom */
    float *pitch_gains;                    /* H0: frames x width */
    float *unvoiced_gains;                 /* one more column of H0, zero until the third round */
    float *filter_gains;                   /* HΦ: frames x filters */
    float *bump_gains;                     /* HΓ: filters x bumps */
    float *filter_spectra;                 /* WΦ = HΓ WΓ: filters x stride */
    float *backing_gains;                  /* HM: frames x bases */
    float *backing_spectra;                /* WM: bases x stride */
    float *backing_pan;                    /* β²: channels x bases */
    float lead_pan[STEMD_MAX_MICROPHONES]; /* α² */
} sd_imm_model;

/* All but the power is zero, and all is owned by `arena`; check arena->failed. With `every_atom`
 * false, call sd_imm_model_follow next. `design` must outlive the model. */
sd_imm_model sd_imm_model_alloc(const sd_imm_design *design, size_t frames, int channels,
                                bool every_atom, sd_arena *arena);

/* Sets H0 to one near each frame's atom (or SD_IMM_SILENT). Updates keep the rest at zero. */
void sd_imm_model_follow(sd_imm_model *model, const int *melody);

/* The published start: `offset` is 0, and each value is |N(0, 1)| + offset. */
void sd_imm_model_draw_lead(sd_imm_model *model, float offset, sd_random *random);
void sd_imm_model_draw_backing(sd_imm_model *model, float offset, sd_random *random);

/* Scales a drawn start to the power: the accompaniment to each frame's total, and the lead to
 * `lead_share` times that. */
void sd_imm_model_match_level(sd_imm_model *model, float lead_share);

/* Rebuilds WΦ, and moves all scale into H0 and HM without changing D. */
void sd_imm_model_normalise(sd_imm_model *model);

#endif
