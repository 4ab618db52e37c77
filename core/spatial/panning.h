/* The spatial model of a studio mix: each class has one place and width on the stereo stage, a real
 * 2 x 2 covariance R shared by all frequencies.
 *
 * The direction of each point is taken to come from an angular Gaussian, of density 1 / (det R
 * (x^H R^-1 x)^2), of one class; the network's masks are the prior odds of each. EM lowers the
 * negative log-likelihood of that mixture, weighted by each point's power. Where the classes sit
 * together or spread wide, the directions say nothing and the masks stand as they are. */
#ifndef SD_PANNING_H
#define SD_PANNING_H

#include "core/nn/masks.h"

/* Fits the model to `stereo`, as one phase of the cost log, and fills images[n] with the
 * multichannel Wiener estimate of the classes in classes[n]. */
stemd_status sd_panning_filter(const sd_context *context, const sd_network *network,
                               const sd_signal *stereo, const sd_masks *masks, int iterations,
                               const unsigned *classes, int count, const sd_signal *images);

#endif
