#include "core/timeline/clock.h"

#include <math.h>
#include <string.h>

/* A jump is placed to within the first of these, and measured to within the second. */
static const double SAME_MOMENT = 3, SAME_OFFSET = 1e-3;

static int segment_at(const sd_clock *clock, double own)
{
    int i = clock->count - 1;
    while (i > 0 && clock->starts[i] > own)
        i--;
    return i;
}

double sd_common_time(const sd_clock *clock, double own)
{
    return own / clock->speed + clock->offsets[segment_at(clock, own)];
}

double sd_own_time(const sd_clock *clock, double common)
{
    int i = 0;
    while (i + 1 < clock->count &&
           (common - clock->offsets[i]) * clock->speed >= clock->starts[i + 1])
        i++;
    return fmax((common - clock->offsets[i]) * clock->speed, clock->starts[i]);
}

static void open_gap(sd_clock *clock, double common, double length)
{
    double own = sd_own_time(clock, common);
    int at = segment_at(clock, own);
    if (own > clock->starts[at] && clock->count < SD_MAX_SEGMENTS) {
        size_t moved = (clock->count++ - at++) * sizeof(double);
        memmove(clock->starts + at, clock->starts + at - 1, moved);
        memmove(clock->offsets + at, clock->offsets + at - 1, moved);
        clock->starts[at] = own;
    }
    for (; at < clock->count; at++)
        clock->offsets[at] += length;
}

/* The parent's own time at the added file's `own`. */
static double parent_time(const sd_relation *relation, double own)
{
    int i = relation->jumps;
    while (i > 0 && relation->starts[i] > own * SD_TIMING_RATE)
        i--;
    return own / relation->speed - relation->lags[i] / SD_TIMING_RATE;
}

/* The next moment of the added file after `own` at which it or the parent jumps. */
static double next_jump(const sd_clock *parent, const sd_relation *relation, double own)
{
    double next = INFINITY, there = parent_time(relation, own);
    for (int i = relation->jumps; i > 0 && relation->starts[i] > own * SD_TIMING_RATE; i--)
        next = relation->starts[i] / SD_TIMING_RATE;
    int following = segment_at(parent, there) + 1;
    return following < parent->count
               ? fmin(next, own + (parent->starts[following] - there) * relation->speed)
               : next;
}

void sd_place_clock(sd_clock *clocks, unsigned placed, int parent, int added,
                    const sd_relation *relation)
{
    sd_clock *clock = &clocks[added];
    *clock = (sd_clock){.speed = relation->speed * clocks[parent].speed};
    for (double start = 0; isfinite(start) && clock->count < SD_MAX_SEGMENTS;) {
        /* Looking a little further on makes one jump of two that were placed a little apart. */
        double settled = start ? start + SAME_MOMENT : 0;
        double offset = sd_common_time(&clocks[parent], parent_time(relation, settled)) -
                        settled / clock->speed;
        double step = clock->count ? offset - clock->offsets[clock->count - 1] : INFINITY;
        for (unsigned rest = placed; step < -SAME_OFFSET && rest; rest &= rest - 1)
            open_gap(&clocks[__builtin_ctz(rest)], sd_common_time(clock, start), -step);
        if (step > SAME_OFFSET) {
            clock->starts[clock->count] = start;
            clock->offsets[clock->count++] = offset;
        }
        start = next_jump(&clocks[parent], relation, settled);
    }
}
