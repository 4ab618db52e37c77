/* Moves pitch tracks between their own times and a block's frames. */
#ifndef SD_IMM_MELODY_H
#define SD_IMM_MELODY_H

#include "core/base/base.h"

/* Frame n is at sample start + n * hop of the recording. */
typedef struct {
    int64_t start;
    size_t hop, frames;
    float *hz; /* as in stemd_pitch */
} sd_imm_track;

/* Fills track->hz from a user's melody. In a pitch track, whose rows are mostly under 60 ms apart,
 * a frame takes the nearest row, and gaps are silent. In a list of notes each row holds until the
 * next. */
void sd_imm_track_from_melody(const stemd_melody *melody, int rate, sd_imm_track *track);

/* The pitch of the frame nearest to a sample of the recording. */
float sd_imm_track_at(const sd_imm_track *track, int64_t sample);

/* Marks as silent the frames in which `levels`, one for each `hop` samples from the track's start,
 * is not above `share` of its typical sounding value. */
void sd_imm_track_silence_weak(sd_imm_track *track, const float *levels, size_t count, size_t hop,
                               double share);

/* Extends `melody` to one point for each hop from the recording's start up to sample `end`. Points
 * from sample `from` on come from `track`; any still missing before that are silent. False when out
 * of memory. */
bool sd_imm_melody_extend(stemd_melody *melody, const sd_imm_track *track, int rate, int64_t from,
                          int64_t end);

#endif
