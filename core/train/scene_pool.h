/* What a post-filter learns from: live scenes, put through the same plan and stages as a user's
 * job.
 *
 * Making a scene costs as much as many steps of training, so each is kept for a while. At any step
 * the pool holds the same scenes, however training got there. */
#ifndef SD_SCENE_POOL_H
#define SD_SCENE_POOL_H

#include "core/nn/postfilter.h"
#include "core/train/recipe.h"

typedef struct {
    sd_band_statistics statistics;
    /* Of the best of the mixture and the two estimates: its error's mean power and mean magnitude.
     */
    float error_power, error_magnitude;
} sd_pooled_source;

typedef struct {
    int count;
    sd_pooled_source sources[STEMD_MAX_SOURCES];
    sd_arena arena;
} sd_pooled_scene;

typedef struct {
    const sd_recipe *recipe;
    const sd_model *model;
    sd_pooled_scene *scenes; /* recipe->pool_scenes for training, then those for validation */
    int validation_scenes;
    int64_t made; /* training scenes so far; scene n is in place n % recipe->pool_scenes */
} sd_scene_pool;

/* Makes the scenes that step `step` needs. `pool` starts zeroed but for its first two members, and
 * must be freed even on failure. */
stemd_status sd_scene_pool_advance(sd_scene_pool *pool, const stemd_training *training, int step,
                                   sd_pool *threads, stemd_error *error);
void sd_scene_pool_free(sd_scene_pool *pool);

const sd_pooled_source *sd_scene_pool_draw(const sd_scene_pool *pool, sd_random *random,
                                           bool validation);

/* The error of gains against the true source, in one band. `gradient` gets half its gradient. */
float sd_postfilter_error(const sd_band_row *products, size_t band, sd_gains gains,
                          sd_gains *gradient);

#endif
