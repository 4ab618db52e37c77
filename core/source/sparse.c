#include "core/source/sparse.h"

#include "core/source/sparse_kernels.h"

#include <string.h>

static void analyse(const sd_sparse *sparse, const float *samples, float *spectra)
{
    for (size_t frame = 0; frame < sparse->frames; frame++)
        memcpy(spectra + 2 * frame * sparse->pitch,
               sd_stft_frame(sparse->stft, samples, sparse->length, frame, 0),
               sparse->stft->bins * sizeof(float complex));
}

/* Kernels read one value to either side of a row. */
static float *rows_with_margins(sd_arena *arena, size_t count)
{
    float *rows = sd_arena_floats(arena, count + 2 * SD_LANES);
    return rows ? rows + SD_LANES : NULL;
}

bool sd_sparse_init(sd_sparse *sparse, size_t window, const float *samples, size_t length,
                    sd_arena *arena)
{
    /* With this window and hop the inverse STFT is also the transform's adjoint. */
    *sparse =
        (sd_sparse){sd_stft_create(SD_WINDOW_SINE, window, window / 2, NULL), .length = length};
    if (!sparse->stft)
        return false;
    size_t pitch = sparse->pitch = sd_padded(sparse->stft->bins + 1);
    sparse->frames = sd_stft_frames(sparse->stft, length);
    sparse->spectrum = sd_arena_floats(arena, 2 * sparse->frames * pitch);
    sparse->change = sd_arena_floats(arena, 2 * sparse->frames * pitch);
    sparse->power = rows_with_margins(arena, sparse->frames * pitch);
    sparse->weight = rows_with_margins(arena, (sparse->frames + 1) * pitch);
    sparse->mean_power = sd_arena_floats(arena, pitch);
    sparse->mean_weight = sd_arena_floats(arena, pitch);
    sparse->valid = sd_arena_floats(arena, pitch);
    sparse->floor = sd_arena_floats(arena, pitch);
    if (arena->failed)
        return false;
    for (size_t k = 0; k < sparse->stft->bins; k++)
        sparse->valid[k] = 1;
    analyse(sparse, samples, sparse->spectrum);
    return true;
}

static void weighted_frame(void *context, size_t frame, float complex *spectrum, int thread)
{
    (void)thread;
    const sd_sparse *sparse = context;
    sd_sparse_kernels()->weigh((float *)spectrum, sparse->spectrum + 2 * frame * sparse->pitch,
                               sparse->weight + frame * sparse->pitch,
                               sd_padded(sparse->stft->bins));
}

void sd_sparse_slope(sd_sparse *sparse, float *samples)
{
    sd_stft_synthesise(sparse->stft, weighted_frame, sparse, samples, sparse->length);
}

void sd_sparse_aim(sd_sparse *sparse, const float *change, double sums[2])
{
    analyse(sparse, change, sparse->change);
    sums[0] = sums[1] = 0;
    for (size_t at = 0; at < sparse->frames * sparse->pitch; at += sparse->pitch)
        sd_sparse_kernels()->measure_step(sparse->spectrum + 2 * at, sparse->change + 2 * at,
                                          sparse->weight + at, sparse->pitch, sums);
}

void sd_sparse_move(sd_sparse *sparse, float step)
{
    const float floor_share = 1e-3F;
    const sd_sparse_kernels_table *kernels = sd_sparse_kernels();
    size_t pitch = sparse->pitch, points = sparse->frames * pitch;
    memset(sparse->mean_power, 0, pitch * sizeof(float));
    memset(sparse->mean_weight, 0, pitch * sizeof(float));
    for (size_t at = 0; at < points; at += pitch)
        kernels->move(sparse->spectrum + 2 * at, sparse->change + 2 * at, step, sparse->power + at,
                      sparse->mean_power, pitch);
    for (size_t k = 0; k < pitch; k++) {
        sparse->mean_power[k] /= (float)sparse->frames;
        sparse->floor[k] = floor_share * sparse->mean_power[k] + 1e-9F;
    }
    /* Inverses wait one row further on, so that the weights can be written over them. */
    sparse->cost = 0;
    for (size_t at = 0; at < points; at += pitch)
        sparse->cost +=
            kernels->invert_variance(sparse->power + at, sparse->floor, sparse->valid,
                                     sparse->weight + at + pitch, sparse->mean_weight, pitch);
    for (size_t k = 0; k < pitch; k++) {
        sparse->mean_weight[k] /= (float)sparse->frames;
        sparse->floor[k] = floor_share * sparse->mean_weight[k];
    }
    for (size_t at = 0; at < points; at += pitch)
        kernels->spread(sparse->weight + at + pitch, sparse->floor, sparse->valid,
                        sparse->weight + at, pitch);
}
