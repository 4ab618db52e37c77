/* The spatial model of a studio mix: each class has one place and width on the stereo stage, a real
 * 2 x 2 covariance R shared by all frequencies.
 *
 * The direction of each point is taken to come from an angular Gaussian, of density 1 / (det R
 * (x^H R^-1 x)^2), of one class; the network's masks are the prior odds of each. EM lowers the
 * negative log-likelihood of that mixture, weighted by each point's power. Where the classes sit
 * together or spread wide, the directions say nothing and the masks stand as they are. */
#ifndef SD_PANNING_H
#define SD_PANNING_H

#include "core/source/network.h"

/* Fits the model to `stereo`, as one phase of the cost log, and gives the multichannel Wiener
 * filter: filters[to][from] holds each class's gains from one channel to another, in place of
 * masks. They belong to `arena`. */
stemd_status sd_panning_filters(sd_job *job, const sd_network *network, const sd_signal *stereo,
                                const sd_hearing *hearing, sd_hearing filters[2][2],
                                sd_arena *arena);

#endif
