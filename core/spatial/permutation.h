/* Permutation alignment: puts each bin's outputs in the same order of sources. Demixing can give a
 * whole band to the wrong source, and no later iteration would undo that. */
#ifndef SD_PERMUTATION_H
#define SD_PERMUTATION_H

#include "core/source/variances.h"
#include "core/spatial/demixer.h"

/* How far to trust a guide, against the evidence that bins whose outputs rise and fall together, or
 * come from one direction, belong together. */
typedef enum { SD_GUIDE_HINTS, SD_GUIDE_LEADS, SD_GUIDE_ALONE } sd_guide_role;

/* Reorders the first `sources` outputs of each bin. `guide`, unless nullptr, says roughly where
 * each source is. This changes the cost, so it belongs between phases. False when out of memory. */
bool sd_align_permutations(sd_demixer *demixer, int sources, const sd_variances *guide,
                           sd_guide_role role);

#endif
