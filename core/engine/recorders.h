/* How separate recorders differ: in when they started and stopped, and in their clocks. */
#ifndef SD_RECORDERS_H
#define SD_RECORDERS_H

#include "core/base/context.h"
#include "core/dsp/stft.h"

/* Sample t on the common clock is at start + t * speed in the recorder's file. `start` is whole,
 * and never positive. */
typedef struct {
    double start, speed;
} sd_clock;

/* Fills a clock for each channel, and warns of offsets, drift and unrelated files. */
stemd_status sd_compare_recorders(const sd_context *context, const sd_signal *opening, int rate,
                                  sd_clock *clocks);

#endif
