/* One training example: draws it, runs the network, and finds the loss and its gradient. */
#ifndef SD_EXAMPLE_H
#define SD_EXAMPLE_H

#include "core/train/remix.h"
#include "core/train/scene_pool.h"

/* One thread's memory. */
typedef struct {
    const sd_model *model;
    const sd_remixer *remixer;
    const sd_scene_pool *scenes; /* in place of the remixer, for a post-filter */
    int thread;
    sd_pass pass;
    float complex *mixture;
    float *power, *targets, *masks, *gradients;
} sd_example;

/* How many frames each of the remixer's mixtures must have. */
size_t sd_example_remix_frames(const sd_model *model, const sd_recipe *recipe);

/* Check arena->failed. */
void sd_example_init(sd_example *example, const sd_model *model, const sd_remixer *remixer,
                     int thread, sd_arena *arena);

void sd_example_init_postfilter(sd_example *example, const sd_scene_pool *scenes, sd_arena *arena);

/* Returns the loss of the example that `seed` picks, and adds to `gradient` unless it is nullptr.
 */
double sd_example_run(sd_example *example, uint64_t seed, bool validation, float *gradient);

#endif
