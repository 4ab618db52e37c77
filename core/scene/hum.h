/* Mains hum is alike in every microphone, so demixing would take it for bleed and make it pump. */
#ifndef SD_HUM_H
#define SD_HUM_H

#include "core/dsp/signal.h"

/* Subtracts each harmonic of 50 or 60 Hz that is there throughout, following its amplitude and
 * phase. Digital silence stays silent. False when out of memory. */
bool sd_remove_hum(sd_pool *pool, const sd_signal *signal, int rate);

#endif
