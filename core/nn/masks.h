/* A network's time-frequency masks, for the stages that refine them before they are applied. */
#ifndef SD_MASKS_H
#define SD_MASKS_H

#include "core/nn/network.h"

typedef struct {
    size_t frames;
    float *power;  /* frames x bands */
    float *values; /* frames x classes x bands; they sum to one over the classes */
} sd_masks;

/* The part of sd_network_init that is for models with masks. */
stemd_status sd_masks_prepare(sd_network *network, const sd_context *context);

/* With values yet to be set; check arena->failed. */
sd_masks sd_masks_alloc(const sd_network *network, size_t length, sd_arena *arena);

/* The masks for the summed power of the signal's channels. They belong to `arena`. */
stemd_status sd_network_masks(const sd_network *network, const sd_context *context,
                              const sd_signal *signal, sd_masks *masks, sd_arena *arena);

/* Fills masks->values with the network's raw output for masks->power: for the paper's network, the
 * magnitudes of IDLMA equation 13. */
stemd_status sd_network_run(const sd_network *network, const sd_context *context, sd_masks *masks);

/* The part of one input channel that `masks` puts in `classes`, a bit for each. */
typedef struct {
    const sd_masks *masks;
    unsigned classes;
    int input, output;
} sd_selection;

/* Fills each of up to SD_MAX_SYNTHESISED outputs with the sum of its selections. Those of one input
 * should be adjacent, to share its transform. */
void sd_masks_apply(const sd_network *network, const sd_signal *input,
                    const sd_selection *selections, int count, float *const *outputs);

#endif
