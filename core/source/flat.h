/* AuxIVA's source model: a source's level changes from frame to frame, alike in every bin. */
#ifndef SD_FLAT_H
#define SD_FLAT_H

#include "core/source/source_model.h"

/* A spherical Laplace distribution: the cost is 2 |y_j|, the norm taken over all bins, for each
 * frame and source. Outputs past `sources` are steady background. nullptr when out of memory. */
sd_source_model *sd_flat_model(const sd_spectrogram *x, int sources, sd_arena *arena);

/* Weights for, and the cost of, an output that is steady Gaussian noise of unit variance. With
 * fewer sources than microphones such outputs take up the rest, so every microphone is used. */
void sd_background_weigh(const sd_tile *tile, int first_output);
double sd_background_cost(const sd_tile *tile, int first_output);

#endif
