/* Where the sound of single frames came from, as a delay and a balance between the first channel
 * and each other. Only onsets count, since there the direct sound leads the room's echo (the
 * precedence effect), and it hardly changes when a head moves. */
#ifndef SD_BEARINGS_H
#define SD_BEARINGS_H

#include "core/dsp/signal.h"

enum { SD_MAX_BEARINGS = 400 };

/* Entry c compares channel c with channel 0, once all are at one level; entry 0 is zero. */
typedef struct {
    float delay[STEMD_MAX_MICROPHONES];   /* microseconds */
    float balance[STEMD_MAX_MICROPHONES]; /* the powers' difference over their sum */
    float coherence; /* up to 1: how well those delays explain the frame's phases */
    float clarity;   /* the same, weighted by how much onset the frame has */
} sd_bearing;

typedef struct {
    int count, channels;
    sd_bearing items[SD_MAX_BEARINGS];
} sd_bearings;

/* Keeps the clearest frames' bearings. Unless `wanted` is nullptr, a point counts only as far as
 * that part of `mix` holds it. False when out of memory. */
bool sd_take_bearings(sd_pool *pool, const sd_signal *mix, const sd_signal *wanted, int rate,
                      sd_bearings *bearings);

#endif
