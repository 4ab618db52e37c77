/* The source model for polishing: a clean source is near silence at most points of a short STFT.
 *
 * The cost is the sum over points of log r, where the variance r is the mean power of the point and
 * its two neighbours in frequency, plus a small share of that bin's mean power. */
#ifndef SD_SPARSE_H
#define SD_SPARSE_H

#include "core/dsp/stft.h"

/* One source. Arrays are frames x pitch; it uses no threads of its own. */
typedef struct {
    sd_stft *stft;
    size_t length, frames, pitch;
    float *spectrum, *change;        /* complex */
    float *power, *weight;           /* weight: the cost's slope with respect to each power */
    float *mean_power, *mean_weight; /* over time */
    float *valid, *floor;
    double cost;
} sd_sparse;

/* False when out of memory. Destroy sparse->stft afterwards, in either case. */
bool sd_sparse_init(sd_sparse *sparse, size_t window, const float *samples, size_t length,
                    sd_arena *arena);

/* Half the cost's slope with respect to each sample. */
void sd_sparse_slope(sd_sparse *sparse, float *samples);

/* Takes a direction to move the samples in. Moving by -step changes the cost by at most
 * -2 step sums[0] + step^2 sums[1]. */
void sd_sparse_aim(sd_sparse *sparse, const float *change, double sums[2]);

/* Moves by -step in that direction, and updates the cost, powers and weights. */
void sd_sparse_move(sd_sparse *sparse, float step);

#endif
