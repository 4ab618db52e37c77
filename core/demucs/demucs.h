/* Hybrid Transformer Demucs, from its published files, as the `demucs` package runs it with no
 * shifts. */
#ifndef SD_DEMUCS_H
#define SD_DEMUCS_H

#include "core/demucs/segment.h"

/* One network for all sources, or a bag with one for each. Their weights stay in their files. */
typedef struct {
    sd_demucs_shape shape;
    sd_safetensors files[STEMD_MAX_SOURCES];
    int file_count;
    size_t weights; /* in one file */
} sd_demucs_model;

/* What Demucs must know of the recording that its input is a block of. */
typedef struct {
    double mean, deviation; /* of its mono mix, scaled like the block */
    bool ends_here;
} sd_whole;

typedef struct sd_demucs sd_demucs;

/* `model` and `context` must outlive it. With `may_round`, see sd_dense_alloc. The caller destroys
 * it even on failure. */
stemd_status sd_demucs_create(const sd_context *context, const sd_demucs_model *model,
                              bool may_round, sd_demucs **demucs);
void sd_demucs_destroy(sd_demucs *demucs);

/* What a job needs for it, beyond its blocks of audio. */
size_t sd_demucs_bytes(const sd_demucs_model *model);

/* As sd_network_estimate. It hears the channels in pairs, and an odd one as mono. Blocks that start
 * at multiples of shape.stride and overlap as segments do give what the whole would, once they are
 * joined by a straight cross-fade. */
stemd_status sd_demucs_estimate(sd_demucs *self, const sd_signal *input, int rate, sd_whole whole,
                                const unsigned *classes, int count, const sd_signal *estimates);

#endif
