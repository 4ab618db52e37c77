/* The source model for polishing: a clean source is near silence at most points of a short STFT.
 *
 * The cost is the sum over points of log r, where the variance r is the mean power of the point and
 * its two neighbours in frequency, plus a small share of that bin's mean power. */
#ifndef SD_SPARSE_H
#define SD_SPARSE_H

#include "core/dsp/stft.h"

/* Arrays are frames x stride, and rows are one stride. */
typedef struct {
    float *spectrum, *change; /* complex */
    float *power;
    /* The cost's gradient with respect to a power is its weight plus its bin's offset. */
    float *weight, *offset;
    float *mean_power, *mean_weight, *floor; /* rows */
    /* For each chunk of frames, a row for each source: sums of this one's weights times that one's
     * powers, but for itself a plain sum of powers or weights. */
    float *totals;
} sd_sparse_source;

typedef struct {
    sd_stft *stft;
    int count;
    size_t length, frames, stride;
    sd_sparse_source sources[STEMD_MAX_MICROPHONES];
    float *valid, *scratch;
    double cost;
} sd_sparse;

/* Models each channel of `signal` as a source. False when out of memory. Destroy sparse->stft
 * afterwards, in either case. */
bool sd_sparse_init(sd_sparse *sparse, size_t window, const sd_signal *signal, sd_pool *pool,
                    sd_arena *arena);

/* Half the cost's gradient with respect to each sample. */
void sd_sparse_gradient(sd_sparse *sparse, sd_signal *gradient);
/* In each bin, half the cost's curvature with respect to adding some of `other` to `source`.
 * Not between a line search and a move. */
void sd_sparse_curvature(const sd_sparse *sparse, int source, int other, float *row);
/* Takes a direction to move each source in, and gives the step against it that minimises a bound
 * on the cost; that is not finite if there is none. */
void sd_sparse_line_search(sd_sparse *sparse, const sd_signal *change, double *steps);
/* Moves each source by -step in its direction, and updates the cost, powers and weights. */
void sd_sparse_move(sd_sparse *sparse, const float *steps);

#endif
