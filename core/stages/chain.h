/* Carries out a plan's stages on one block after another. */
#ifndef SD_CHAIN_H
#define SD_CHAIN_H

#include "core/plan/plan.h"

typedef struct {
    sd_signal mix;   /* never silent; scaled to unit power, so that floors can be constants */
    int64_t start;   /* its first fresh sample's position in the recording */
    size_t overlap;  /* leading samples that the previous block also held */
    sd_arena *arena; /* freed after the block */
} sd_block;

/* What lasts from block to block. */
typedef struct {
    const sd_plan *plan;
    const sd_context *context;
    sd_network network;
    sd_imm imm;
} sd_chain;

/* `plan` and `context` must outlive it. The caller frees it even on failure; zeroed is fine too. */
stemd_status sd_chain_init(sd_chain *chain, const sd_plan *plan, const sd_context *context);
void sd_chain_free(sd_chain *chain);

/* Gives an image like block->mix for each of the plan's stems, and room for one more if there is a
 * residual. They belong to block->arena. */
stemd_status sd_chain_run(sd_chain *chain, const sd_block *block, sd_signal *images);

#endif
