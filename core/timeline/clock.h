/* Where each moment of one recorder's file lies on the common timeline. All times are in seconds.
 */
#ifndef SD_CLOCK_H
#define SD_CLOCK_H

#include "core/timeline/pair.h"

enum { SD_MAX_SEGMENTS = 4 * (SD_MAX_JUMPS + 1) };

/* From starts[i] of the file on, common = own / speed + offsets[i]. The offsets rise: each step is
 * a gap in which the recorder dropped samples. */
typedef struct {
    double speed;
    int count;
    double starts[SD_MAX_SEGMENTS], offsets[SD_MAX_SEGMENTS];
} sd_clock;

static inline sd_clock sd_common_clock()
{
    return (sd_clock){.speed = 1, .count = 1};
}

double sd_common_time(const sd_clock *clock, double own);
/* Within a gap, the moment at which the file goes on. */
double sd_own_time(const sd_clock *clock, double common);

/* Sets clocks[added] from its relation to clocks[parent]. Where that shows the parent to have
 * dropped samples, the clocks whose bits are in `placed`, the parent among them, get a gap. */
void sd_place_clock(sd_clock *clocks, unsigned placed, int parent, int added,
                    const sd_relation *relation);

#endif
