/* Spatial clustering with a complex angular central Gaussian mixture (Ito, Araki and Nakatani,
 * 2016).
 *
 * Each point is taken to belong to one source, and its vector's direction to follow that source's
 * spatial covariance in that bin. That needs no microphone for each source, and no spectral model.
 * A source's prior in each frame is a piecewise linear function of frequency, which ties the bins
 * together; EM starts from the directions of core/spatial/localisation.h. */
#ifndef SD_CLUSTERING_H
#define SD_CLUSTERING_H

#include "core/source/variances.h"

/* Fills `masks` with each source's posterior at each point of `x`, whose bins are `bin_hz` apart,
 * as one phase of the cost log. */
stemd_status sd_cluster(const sd_context *context, const sd_spectrogram *x, double bin_hz,
                        int iterations, sd_variances *masks);

#endif
