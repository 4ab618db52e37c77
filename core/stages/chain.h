/* Carries out a plan's stages on one block after another. */
#ifndef SD_CHAIN_H
#define SD_CHAIN_H

#include "core/dsp/matrix.h"
#include "core/nn/postfilter.h"
#include "core/plan/plan.h"
#include "core/stages/excerpts.h"

typedef struct {
    sd_signal fresh; /* as it was recorded */
    int64_t start;   /* its first sample's position in the recording */
    size_t overlap;  /* leading samples that the previous block also held */
    bool last;
    sd_arena *arena; /* freed after the block */
    /* The chain may set this: for each moment, whether it is an interlude, a tone or silence. */
    const bool *no_talk;
} sd_block;

/* Gets what the post-filter would, and the factor by which each of the plan's channels was scaled.
 */
typedef stemd_status sd_candidate_observer(void *context, sd_candidates *sources, int count,
                                           const float *scales);

/* What lasts from block to block. */
typedef struct {
    const sd_plan *plan;
    const sd_context *context;
    sd_network network, transposed;
    sd_imm imm;
    sd_model *postfilter; /* loaded by the first block that needs it */
    sd_excerpts excerpts;
    sd_complex *demixing;         /* the last block's matrices, or nullptr */
    int order[STEMD_MAX_SOURCES]; /* of the last block's images, among the stems */
    bool has_learnt;              /* from an earlier block */
    double doubt; /* the amplitude of the blocks that separated poorly, less that of the others */
    sd_arena arena;

    /* For training: if set, it is called in place of the post-filter. */
    sd_candidate_observer *observer;
    void *observer_context;
} sd_chain;

/* `plan` and `context` must outlive it. `longest` is the most samples in a block, or 0 if there
 * will be only one. The caller frees it even on failure; zeroed is fine too. */
stemd_status sd_chain_init(sd_chain *chain, const sd_plan *plan, const sd_context *context,
                           size_t longest);
void sd_chain_free(sd_chain *chain);

/* Gives each stem of plan->layout for this block, in block->arena. */
stemd_status sd_chain_run(sd_chain *chain, sd_block *block, sd_signal *stems);

#endif
