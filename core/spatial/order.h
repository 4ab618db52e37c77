/* Puts each bin's outputs in the same order of sources. Demixing finds the sources in each bin, but
 * can give a whole band to the wrong one, and no later iteration would undo that. */
#ifndef SD_ORDER_H
#define SD_ORDER_H

#include "core/source/variances.h"
#include "core/spatial/demixer.h"

/* Reorders the first `sources` outputs of each bin. `guide`, unless NULL, says roughly where each
 * source is. With `by_neighbours`, bins whose outputs rise and fall together also stay together.
 * This changes the cost, so it belongs between phases. False when out of memory. */
bool sd_order_bins(sd_demixer *demixer, int sources, const sd_variances *guide, bool by_neighbours);

#endif
