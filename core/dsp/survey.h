/* A quick look at how a recording's channels relate, to choose a method and to warn the user. */
#ifndef SD_SURVEY_H
#define SD_SURVEY_H

#include "core/dsp/stft.h"

typedef struct {
    int dead_channel; /* the first that is silent while others are not, or -1 */
    int independent;  /* channels that are neither dead nor a mere copy or mix of others */
    double top_hz;    /* above this there is nothing */
    /* From 0 to 1: how much of the difference between channels is a steady difference in phase.
     * Microphones some way apart have much of that; a mixing desk's pan pots make none. */
    double phase_difference;
    /* From 0 to 1: how far channels usually differ in bass level; high when each source has its
     * own. */
    double level_difference;
} sd_survey;

/* Whether each source has a microphone close to it, as opposed to sharing an array. */
static inline bool sd_has_close_microphones(const sd_survey *survey)
{
    return survey->level_difference > 0.42;
}

/* False when out of memory. */
bool sd_survey_take(sd_pool *pool, const sd_signal *mix, int rate, sd_survey *survey);

#endif
