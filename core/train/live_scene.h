/* Random recordings of a room, with their true stems, for training a post-filter. */
#ifndef SD_LIVE_SCENE_H
#define SD_LIVE_SCENE_H

#include "core/train/recipe.h"

typedef struct {
    int rate, sources;
    bool tracks; /* it comes as a file for each source's microphone */
    sd_signal mix;
    sd_signal images[STEMD_MAX_SOURCES]; /* the mix also holds room tone, which is in none */
} sd_live_scene;

/* The recipe's recordings are at `corpus_rate`. The signals belong to `arena`. False when out of
 * memory. */
bool sd_live_scene_draw(const sd_recipe *recipe, int corpus_rate, sd_random *random,
                        bool validation, sd_live_scene *scene, sd_arena *arena);

#endif
