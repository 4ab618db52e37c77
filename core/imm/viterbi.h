/* The likeliest smooth path through a pitch salience. */
#ifndef SD_IMM_VITERBI_H
#define SD_IMM_VITERBI_H

#include "core/base/base.h"

typedef struct {
    const float *costs; /* of a move by 0..reach steps, never falling; further costs no more */
    int reach;
    bool normalise; /* the chances of leaving each state add up to one */
} sd_imm_moves;

/* Fills path[0..frames) from `scores`, frames x states log-likelihoods, which it overwrites.
 * False when out of memory. */
bool sd_imm_viterbi(float *scores, size_t frames, int states, const sd_imm_moves *moves, int *path);

#endif
