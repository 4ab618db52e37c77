/* How the model's channels relate to the recording's.
 *
 * The recording is cut into views that add up to it. Each view's power is one channel of the
 * model, and the lead is the sum of what the Wiener gains let through from each. */
#ifndef SD_IMM_VIEWS_H
#define SD_IMM_VIEWS_H

#include "core/imm/model.h"

typedef struct {
    sd_signal signal; /* one channel, or as many as the recording */
    /* The recording's channel c holds gains[c] times the signal's channel c, or its only one. */
    float gains[STEMD_MAX_MICROPHONES];
} sd_imm_view;

typedef struct {
    int count, channels; /* views, and the recording's channels */
    sd_imm_view items[STEMD_MAX_MICROPHONES];
} sd_imm_views;

/* One view of all channels, or one for each. They share the memory of `mix`. */
sd_imm_views sd_imm_views_whole(const sd_signal *mix);
sd_imm_views sd_imm_views_by_channel(const sd_signal *mix);

/* Views in which a lead stands out most: the `wavering` part of `mix` and its steady rest. With a
 * unit `direction` those two hold only what comes from there, and a third holds whatever does not.
 * They share the memory of `wavering` and `arena`; check arena->failed. */
sd_imm_views sd_imm_views_split(sd_pool *pool, const sd_signal *mix, const sd_signal *wavering,
                                const float *direction, sd_arena *arena);

/* Fills views x frames rows of `power`, adding `least` throughout. */
void sd_imm_views_power(const sd_imm_views *views, const sd_stft *stft, const sd_imm_bands *bands,
                        float least, float *power);

/* Fills `out` with what the rows of `gains`, shaped like the power, let through. */
void sd_imm_views_filter(const sd_imm_views *views, const sd_stft *stft, const sd_imm_bands *bands,
                         const float *gains, sd_signal *out);

#endif
