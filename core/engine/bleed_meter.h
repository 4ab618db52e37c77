/* Estimates how much bleed each track lost: the median fall in its level over the moments in which
 * another track is loud and its own source is not. Room tone stays, and so limits the figure. */
#ifndef SD_BLEED_METER_H
#define SD_BLEED_METER_H

#include "core/dsp/signal.h"

enum { SD_METER_STEPS = 600 }; /* tenths of a dB */

/* Zero-initialise. */
typedef struct {
    uint32_t moments[STEMD_MAX_CHANNELS][SD_METER_STEPS + 1]; /* by their fall */
} sd_bleed_meter;

/* Channel k of `mix` became tracks[k]. */
void sd_bleed_meter_add(sd_bleed_meter *meter, const sd_signal *mix, const sd_signal *tracks,
                        const stemd_layout *layout);

/* In dB; 0 if there were no such moments. */
double sd_bleed_removed(const sd_bleed_meter *meter, int track);

#endif
