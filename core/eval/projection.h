/* How much of a signal can be made by filtering some others. */
#ifndef SD_PROJECTION_H
#define SD_PROJECTION_H

#include "core/eval/correlator.h"

/* Projects each signal that is not a delayed one on every delay of the delayed signals
 * first..first+count-1, and gives the projections' energies in order. */
stemd_status sd_project(const sd_correlations *correlations, int first, int count, double *energies,
                        stemd_error *error);

#endif
