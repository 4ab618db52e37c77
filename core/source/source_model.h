/* What a demixer needs from a source model.
 *
 * A sweep cuts the bins into SD_CHUNKS runs, which threads share, and each run into tiles that fit
 * the cache. What a model sums across bins it keeps for each chunk, and adds up in `conclude`. */
#ifndef SD_SOURCE_MODEL_H
#define SD_SOURCE_MODEL_H

#include "core/base/context.h"
#include "core/dsp/stft.h"
#include "core/source/source_kernels.h"

enum { SD_TILE_BINS = SD_CHUNK_GRAIN };

/* Rows are `stride` long and zero in their padding. The row of output n and the tile's bin b is at
 * (n * SD_TILE_BINS + b) * stride. */
typedef struct {
    size_t first_bin, bins, frames, stride;
    int outputs, chunk;
    const float *valid; /* one row that is one, and zero in its padding */
    float *power;       /* |y|^2 */
    float *weights;     /* 1 / c of IDLMA equation 20 */
    float *scratch;     /* SD_TILE_SCRATCH * SD_TILE_BINS rows, kept from `weigh` to `observe` */
} sd_tile;

enum { SD_TILE_SCRATCH = 2 * STEMD_MAX_SOURCES + 2 };

static inline float *sd_tile_rows(const sd_tile *tile, float *rows, int output)
{
    return rows + (size_t)output * SD_TILE_BINS * tile->stride;
}

static inline sd_rows sd_tile_shape(const sd_tile *tile)
{
    return (sd_rows){tile->bins, tile->stride, tile->valid};
}

/* The first member of each model's own struct. */
typedef struct sd_source_model {
    /* Fills tile->weights. */
    void (*weigh)(struct sd_source_model *model, const sd_tile *tile);
    /* Sees the powers after an update, learns from them, and returns the tile's share of the cost
     * as it was before that learning. */
    double (*observe)(struct sd_source_model *model, const sd_tile *tile);
    /* Runs on one thread after each sweep, and returns any further share of the cost. nullptr marks
     * a model whose bins do not depend on each other and whose `observe` refills the weights: many
     * iterations then run on a tile while it is in the cache. */
    double (*conclude)(struct sd_source_model *model);
    bool ignores_power;      /* `weigh` does not read tile->power */
    bool needs_another_pass; /* set by `conclude`, to observe again before the next update */
} sd_source_model;

/* Steps through the tiles of tile->chunk; start with tile->bins at 0. False after the last. */
static inline bool sd_next_tile(sd_tile *tile, size_t all_bins)
{
    size_t first, end;
    sd_chunk_range(all_bins, (size_t)tile->chunk, &first, &end);
    tile->first_bin = tile->bins ? tile->first_bin + tile->bins : first;
    tile->bins = SD_MIN(SD_TILE_BINS, end - SD_MIN(end, tile->first_bin));
    return tile->bins > 0;
}

#endif
