/* Finds studio music, such as a jingle, that was edited in between talk from microphones. */
#ifndef SD_INTERLUDES_H
#define SD_INTERLUDES_H

#include "core/scene/content.h"

/* For each moment of `mix`, evidence from -1 to 1 that it came from a mixing desk. In a room a
 * source's phase difference between the first two channels stays the same from moment to moment; in
 * a studio mix there is none, or none that lasts. False when out of memory. */
bool sd_measure_panning(const sd_signal *mix, int rate, float *moments);

/* Marks the spans that are panned so, and in which the listener, if it has a model, hears more than
 * speech. */
stemd_status sd_mark_interludes(const sd_context *context, const sd_listener *listener,
                                const sd_signal *mix, int rate, bool *moments);

#endif
