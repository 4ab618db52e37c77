/* Counts the sources, which may outnumber the microphones, as the modes of their bearings. */
#ifndef SD_COUNT_H
#define SD_COUNT_H

#include "core/scene/bearings.h"

typedef struct {
    int sources;  /* at least one */
    bool close;   /* the microphones are far apart, and each source is near one */
    bool delayed; /* much of the sound reaches the channels at different times, as no pan pot makes
                     it */
    bool
        echoing; /* most onsets are blurred, as in a room; but so are those of a dense studio mix */
} sd_count;

sd_count sd_count_sources(const sd_bearings *bearings);

#endif
