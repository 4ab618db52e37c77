/* One update of the model, on a run of frames short enough to stay in cache. Private to fit.c. */
#ifndef SD_IMM_TILE_H
#define SD_IMM_TILE_H

#include "core/imm/fit.h"

/* What a step may do besides updating parameters. */
enum {
    SD_IMM_MEASURE_COST = 1 << 8, /* before its updates */
    SD_IMM_WRITE_GAINS = 1 << 9,
};

/* An update is value * upper / lower. Both halves are stored together, the upper first. */
enum { UPPER, LOWER, HALVES };

typedef struct {
    sd_imm_model *model;
    const sd_imm_design *design;
    size_t stride;
    float *energy;                 /* as for sd_imm_wiener_gains */
    size_t first, rows, size;      /* its frames, and rows x stride */
    float *source, *filter, *lead; /* H0 W0, HΦ WΦ and their product */
    float *panned_gains;           /* HM diag(β_c²) for each channel */
    float *backing;                /* for each channel */
    float *gradient;               /* halves x channels x size */
    float *lead_gradient;          /* halves x size */
    float *matches;                /* a gradient times a dictionary's transpose */
} sd_imm_tile;

/* Sums over frames, for the parameters that all frames share. */
typedef struct {
    double cost, lead_pan[HALVES][STEMD_MAX_MICROPHONES];
    float *filters, *backing, *backing_pan; /* halves x the parameter's shape; one allocation */
} sd_imm_sums;

/* Room for up to `rows` frames, owned by `arena`; check arena->failed. */
sd_imm_tile sd_imm_tile_alloc(sd_imm_model *model, size_t rows, sd_arena *arena);

/* Runs `steps`, which end with 0, on `rows` frames from `first`. Their own gains are updated in
 * place; what concerns shared parameters is added to `total`. */
void sd_imm_tile_run(sd_imm_tile *t, size_t first, size_t rows, const unsigned *steps,
                     sd_imm_sums *total);

/* Updates the shared parameters of `step` from the sums over all frames, then normalises. */
void sd_imm_update_shared(const sd_imm_tile *t, unsigned step, const sd_imm_sums *total,
                          float pan_exponent);

#endif
