/* Loads a recipe's recordings into memory. */
#ifndef SD_CORPUS_H
#define SD_CORPUS_H

#include "core/train/recipe.h"

typedef stemd_status (*sd_recording_visitor)(void *context, const float *samples, size_t length,
                                             stemd_error *error);

/* Visits each file that `pattern` matches under any data folder, in name order, as mono at `rate`.
 * A pattern that names a folder matches the files in it. */
stemd_status sd_corpus_visit(const stemd_training *training, const char *pattern, int rate,
                             sd_recording_visitor visit, void *context, stemd_error *error);

/* Fills every reel of the recipe. */
stemd_status sd_corpus_load(const stemd_training *training, sd_recipe *recipe, int rate,
                            stemd_error *error);

#endif
