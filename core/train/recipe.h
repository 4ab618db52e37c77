/* A training recipe, as docs/training.md describes it. */
#ifndef SD_RECIPE_H
#define SD_RECIPE_H

#include "core/nn/model.h"

enum { SD_MAX_SETS = 16, SD_MAX_PATTERNS = 16, SD_MAX_SCENES = 32, SD_MAX_PARTS = 8 };

/* All the recordings that one file pattern matches, end to end. The tail is for validation. */
typedef struct {
    const char *pattern;
    double weight;
    int16_t *samples;
    size_t length, training_length;
} sd_reel;

/* Solo recordings of one kind. */
typedef struct {
    const char *name;
    unsigned stems; /* one bit for each stem that they may contain */
    double semitones;
    sd_reel reels[SD_MAX_PATTERNS];
    int reel_count;
} sd_set;

typedef struct {
    const sd_set *set;
    double low_db, high_db, chance;
} sd_part;

/* A post-filter's model has two stems: sources, and the background that stays with them. */
enum { SD_SOURCE_SET = 1, SD_BACKGROUND_SET = 2 };

typedef struct {
    double low, high;
} sd_range;

/* One way of mixing sets. */
typedef struct {
    double weight, reverb, colour_db, low_cut, narrow;
    sd_part parts[SD_MAX_PARTS];
    int part_count;

    /* Only for a post-filter. */
    bool close, tracks;
    int rate, microphones;
    sd_range seconds, t60, distance, spacing, noise_db;
    double moving, turns, resonance, dynamics, beat_seconds;
} sd_recipe_scene;

/* In the order of their names in a recipe. */
typedef enum { SD_MUON, SD_ADADELTA } sd_optimiser_kind;

typedef struct {
    json_t *document; /* owns the strings */
    json_t *model_settings;
    int steps, batch, frames, seed, checkpoint_every, pool_scenes, steps_per_scene;
    sd_optimiser_kind optimiser;
    double learning_rate, weight_decay, beta, validation_share;
    const char *rooms, *start_from;
    sd_set sets[SD_MAX_SETS];
    sd_recipe_scene scenes[SD_MAX_SCENES];
    int set_count, scene_count;
} sd_recipe;

/* Also creates the recipe's model. Even on failure, the caller frees *recipe and *model. */
stemd_status sd_recipe_read(const char *path, sd_recipe *recipe, sd_model **model,
                            stemd_error *error);
void sd_recipe_free(sd_recipe *recipe);

const sd_recipe_scene *sd_recipe_draw_scene(const sd_recipe *recipe, sd_random *random);

#endif
