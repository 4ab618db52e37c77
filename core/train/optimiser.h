#ifndef SD_OPTIMISER_H
#define SD_OPTIMISER_H

#include "core/train/recipe.h"

/* Sets the weights to their random start. */
void sd_optimiser_start(sd_model *model, uint64_t seed);

size_t sd_optimiser_scratch(const sd_model *model, const sd_recipe *recipe);

/* Takes step number state->step, of recipe->steps, and counts it. Overwrites `gradient`. */
void sd_optimiser_step(sd_model *model, const sd_recipe *recipe, sd_checkpoint *state,
                       float *gradient, float *scratch);

#endif
