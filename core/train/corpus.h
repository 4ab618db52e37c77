/* Loads a recipe's recordings into memory, and plays excerpts of them. */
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

/* Reels peak at 32767. Adding this to an excerpt's power keeps a pause from being turned up. */
#define SD_FAINT_REEL_POWER 1e3

typedef struct {
    bool validation;
    double step;  /* of the reel's samples for each one played, before any change of pitch */
    double speed; /* 0 for a random one, within the set's semitones */
    double grid;  /* unless 0, the excerpt starts at a multiple of this many samples */
} sd_playback;

/* Plays a random stretch of a set, looping where it must. */
void sd_corpus_play(const sd_set *set, sd_random *random, const sd_playback *playback, float *out,
                    size_t length);

#endif
