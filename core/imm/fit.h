/* Fits an sd_imm_model. */
#ifndef SD_IMM_FIT_H
#define SD_IMM_FIT_H

#include "core/base/context.h"
#include "core/dsp/stft.h"
#include "core/imm/model.h"

/* The parameters that a step may update. */
enum {
    SD_IMM_PITCH_GAINS = 1 << 0,
    SD_IMM_FILTER_GAINS = 1 << 1,
    SD_IMM_BACKING_GAINS = 1 << 2,
    SD_IMM_FILTER_SHAPES = 1 << 3,
    SD_IMM_BACKING_SPECTRA = 1 << 4,
    SD_IMM_LEAD_PAN = 1 << 5,
    SD_IMM_BACKING_PAN = 1 << 6,
};

enum { SD_IMM_MAX_STEPS = 7 };

typedef struct {
    /* One iteration, ending with 0. D is recomputed before each step. A step names at most one of
     * the lead's parameters and one of the accompaniment's: D is linear in such a pair, so their
     * joint update cannot raise the cost. */
    const unsigned *steps;
    unsigned frozen;    /* parameters to leave alone */
    float pan_exponent; /* of the factors that update α² and β²; at most 1 */
    int iterations;
} sd_imm_round;

/* Runs a round as a new phase of the cost log. */
stemd_status sd_imm_fit(const sd_context *context, sd_imm_model *model, const sd_imm_round *round);

/* Replaces the model's power by the lead's Wiener gains. If `energy` is not nullptr, it gets the
 * power that they let through in each frame. */
stemd_status sd_imm_wiener_gains(const sd_context *context, sd_imm_model *model, float *energy);

#endif
