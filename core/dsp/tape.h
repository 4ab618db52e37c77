/* A stretch of an endless signal, which can be played back between its samples. */
#ifndef SD_TAPE_H
#define SD_TAPE_H

#include "core/base/base.h"

/* Playing a position reads this many samples to either side of it. */
enum { SD_TAPE_REACH = 49 };

/* Holds samples [first, end), and counts the rest as silent. Zero-initialise, and free `samples`.
 */
typedef struct {
    float *samples;
    int64_t first, end;
    size_t capacity;
} sd_tape;

/* False when out of memory. */
bool sd_tape_append(sd_tape *tape, const float *samples, size_t count);
/* Drops what is not needed to play from `position` on. */
void sd_tape_forget(sd_tape *tape, double position);
/* out[t] = the signal at position + t * speed, for a speed within a thousandth of one. Whole
 * positions at a speed of one are copied exactly; otherwise the top tenth of the band is inexact.
 */
void sd_tape_play(const sd_tape *tape, double position, double speed, float *out, size_t count);

#endif
