#include "core/spatial/refit.h"

#include "core/spatial/demix_kernels.h"

#include <string.h>

/* Diagonal loading, which keeps sources that are nearly alike from getting huge filters. */
static const double LOADING = 1e-4;

typedef struct {
    sd_spectrogram x, y; /* x is overwritten with each image in turn */
    sd_spectrogram more; /* other sources, for the same filters */
    sd_bin_shape shape;
    int sources, image;
    sd_complex *filters; /* for each bin, channels x channels with a column a source */
} fit;

static void fit_chunk(void *context, size_t chunk, int)
{
    const fit *run = context;
    const sd_demix_kernels_table *kernels = sd_demix_kernels();
    int size = run->x.channels;
    size_t bin, end;
    for (sd_chunk_range(run->x.bins, chunk, &bin, &end); bin < end; bin++) {
        sd_complex own[SD_MATRIX_SIZE], inverse[SD_MATRIX_SIZE],
            *filters = run->filters + bin * size * size;
        float *y = sd_spectrogram_row(&run->y, bin, 0);
        /* Outputs past the sources count as silent. */
        memset(y + 2 * run->sources * run->y.stride, 0,
               2 * (size - run->sources) * run->y.stride * sizeof *y);
        kernels->correlate(&run->shape, y, y, own);
        kernels->correlate(&run->shape, sd_spectrogram_row(&run->x, bin, 0), y, filters);
        for (int n = 0; n < size; n++)
            own[n * size + n] = own[n * size + n] * (1 + LOADING) + 1e-12;
        sd_matrix_invert(size, own, inverse);
        sd_matrix_multiply(size, filters, inverse, filters);
    }
}

static void image_chunk(void *context, size_t chunk, int)
{
    const fit *run = context;
    int size = run->x.channels;
    size_t bin, end;
    sd_bin_shape one_channel = run->shape;
    one_channel.channels = 1;
    for (sd_chunk_range(run->x.bins, chunk, &bin, &end); bin < end; bin++)
        for (int c = 0; c < size; c++)
            sd_demix_kernels()->demix(&one_channel,
                                      run->filters + (bin * size + c) * size + run->image, 0,
                                      sd_spectrogram_row(&run->y, bin, run->image),
                                      sd_spectrogram_row(&run->x, bin, c), nullptr);
}

/* Check arena->failed. */
static fit start_fit(const sd_stft *stft, size_t bins, const sd_signal *mix,
                     const sd_signal *sources, sd_arena *arena)
{
    size_t frames = sd_stft_frames(stft, mix->length);
    fit run = {.x = sd_spectrogram_alloc(arena, bins, frames, mix->channels),
               .y = sd_spectrogram_alloc(arena, bins, frames, mix->channels),
               .sources = sources->channels,
               .filters =
                   sd_arena_alloc(arena, bins * mix->channels * mix->channels, sizeof(sd_complex))};
    run.shape = (sd_bin_shape){.channels = mix->channels, .frames = frames, .stride = run.x.stride};
    if (!arena->failed)
        sd_stft_forward(stft, sources, &run.y);
    return run;
}

static stemd_status fit_images(const sd_context *context, const sd_stft *stft, const sd_signal *mix,
                               const sd_signal *sources, sd_signal *images, sd_arena *arena)
{
    fit run = start_fit(stft, stft->bins, mix, sources, arena);
    if (arena->failed)
        return sd_out_of_memory(context->error);
    sd_stft_forward(stft, mix, &run.x);
    sd_pool_run(context->pool, SD_CHUNKS, fit_chunk, &run);
    for (; run.image < sources->channels; run.image++) {
        SD_TRY(sd_check_cancelled(context));
        sd_pool_run(context->pool, SD_CHUNKS, image_chunk, &run);
        sd_stft_inverse(stft, &run.x, &images[run.image]);
    }
    return STEMD_OK;
}

stemd_status sd_refit_images(const sd_context *context, sd_stft_shape shape, const sd_signal *mix,
                             const sd_signal *sources, sd_signal *images)
{
    sd_arena arena = {};
    assert(sources->channels <= mix->channels);
    sd_stft *stft = sd_stft_of_shape(shape, context->pool);
    stemd_status status = stft ? fit_images(context, stft, mix, sources, images, &arena)
                               : sd_out_of_memory(context->error);
    sd_stft_destroy(stft);
    sd_arena_free(&arena);
    return status;
}

static void filter_chunk(void *context, size_t chunk, int)
{
    const fit *run = context;
    size_t bin, end, entries = (size_t)run->x.channels * run->x.channels;
    for (sd_chunk_range(run->x.bins, chunk, &bin, &end); bin < end; bin++)
        sd_demix_kernels()->demix(&run->shape, run->filters + bin * entries, 0,
                                  sd_spectrogram_row(&run->more, bin, 0),
                                  sd_spectrogram_row(&run->x, bin, 0), nullptr);
}

static stemd_status extend(const sd_context *context, const sd_stft *stft, size_t bins,
                           const sd_signal *mix, const sd_signal *more, const sd_signal *images,
                           int count, sd_arena *arena)
{
    fit run = start_fit(stft, bins, mix, mix, arena);
    run.more = sd_spectrogram_alloc(arena, bins, run.x.frames, mix->channels);
    sd_signal added = sd_signal_buffer(arena, mix->channels, mix->length);
    if (arena->failed)
        return sd_out_of_memory(context->error);
    sd_stft_forward(stft, more, &run.more);
    for (int n = 0; n < count; n++) {
        SD_TRY(sd_check_cancelled(context));
        sd_stft_forward(stft, &images[n], &run.x);
        sd_pool_run(context->pool, SD_CHUNKS, fit_chunk, &run);
        sd_pool_run(context->pool, SD_CHUNKS, filter_chunk, &run);
        sd_stft_inverse(stft, &run.x, &added);
        sd_signal_blend(context->pool, &images[n], 1, &added, 1);
    }
    return STEMD_OK;
}

stemd_status sd_extend_images(const sd_context *context, sd_stft_shape shape, size_t bins,
                              const sd_signal *mix, const sd_signal *more, const sd_signal *images,
                              int count)
{
    sd_arena arena = {};
    sd_stft *stft = sd_stft_of_shape(shape, context->pool);
    stemd_status status =
        stft ? extend(context, stft, SD_MIN(bins, stft->bins), mix, more, images, count, &arena)
             : sd_out_of_memory(context->error);
    sd_stft_destroy(stft);
    sd_arena_free(&arena);
    return status;
}
