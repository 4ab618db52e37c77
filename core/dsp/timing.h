/* How two recordings of one event differ in timing, from the sound that they share. */
#ifndef SD_TIMING_H
#define SD_TIMING_H

#include "core/dsp/signal.h"

enum { SD_TIMING_RATE = 8000, SD_LONGEST_OFFSET_SECONDS = 20 };

typedef struct {
    bool related;     /* whether they share any sound; the rest is zero if not */
    double offset;    /* seconds by which that sound comes later in the second recording */
    double drift_ppm; /* how much faster the second recorder's clock runs; zero unless clear */
} sd_timing;

/* Both are at SD_TIMING_RATE. False when out of memory. */
bool sd_compare_timing(const float *first, const float *second, size_t length, sd_timing *timing);

#endif
