#include "core/imm/melody.h"

#include <math.h>
#include <stdlib.h>

/* The usual time between a pitch track's rows; 0 for a list of notes. */
static double row_period(const stemd_melody *melody)
{
    const double longest = 0.06;
    double sum = 0;
    size_t short_gaps = 0, long_gaps = 0;
    for (size_t i = 1; i < melody->count; i++) {
        double gap = melody->points[i].seconds - melody->points[i - 1].seconds;
        sum += gap <= longest ? gap : 0;
        short_gaps += gap > 0 && gap <= longest;
        long_gaps += gap > longest;
    }
    return short_gaps > 2 * long_gaps ? sum / (double)short_gaps : 0;
}

void sd_imm_track_from_melody(const stemd_melody *melody, int rate, sd_imm_track *track)
{
    const stemd_pitch *points = melody->points;
    double period = row_period(melody);
    size_t next = 0;
    for (size_t n = 0; n < track->frames; n++) {
        double now = (double)(track->start + (int64_t)(n * track->hop)) / rate;
        while (next < melody->count && points[next].seconds <= now)
            next++;
        double since = next ? now - points[next - 1].seconds : INFINITY;
        double until = next < melody->count && period ? points[next].seconds - now : INFINITY;
        double distance = fmin(since, until);
        bool covered = period ? distance <= period : next > 0;
        track->hz[n] = covered ? (float)points[until < since ? next : next - 1].hz : 0;
    }
}

float sd_imm_track_at(const sd_imm_track *track, int64_t sample)
{
    size_t frame = ((size_t)SD_MAX(sample - track->start, 0) + track->hop / 2) / track->hop;
    return track->hz[SD_MIN(frame, track->frames - 1)];
}

void sd_imm_track_silence_weak(sd_imm_track *track, const float *levels, size_t count, size_t hop,
                               double share)
{
    /* A mean that each level weights by itself is not pulled down by long rests. */
    double sum = 1e-30, squares = 0;
    for (size_t i = 0; i < count; i++) {
        sum += levels[i];
        squares += (double)levels[i] * levels[i];
    }
    for (size_t n = 0; n < track->frames; n++)
        if (levels[SD_MIN((n * track->hop + hop / 2) / hop, count - 1)] <= share * squares / sum)
            track->hz[n] = -fabsf(track->hz[n]);
}

bool sd_imm_melody_extend(stemd_melody *melody, const sd_imm_track *track, int rate, int64_t from,
                          int64_t end)
{
    size_t hop = track->hop, first = ((size_t)from + hop - 1) / hop;
    size_t count = ((size_t)end + hop - 1) / hop;
    stemd_pitch *points = realloc(melody->points, count * sizeof *points);
    if (!points)
        return false;
    for (size_t n = SD_MIN(first, melody->count); n < count; n++)
        points[n] = (stemd_pitch){.seconds = (double)(n * hop) / rate,
                                  .hz = n < first ? 0 : sd_imm_track_at(track, (int64_t)(n * hop))};
    *melody = (stemd_melody){.points = points, .count = count};
    return true;
}
