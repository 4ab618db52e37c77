#include "core/spatial/consistency.h"

#include "core/spatial/demix_kernels.h"

typedef struct {
    sd_spectrogram mix, images; /* at one microphone */
    float *scratch;             /* for each thread */
} projection;

static size_t scratch_floats(const sd_spectrogram *images)
{
    return images->channels * images->stride;
}

static void project_chunk(void *context, size_t chunk, int thread)
{
    const projection *run = context;
    sd_bin_shape shape = {.channels = run->images.channels,
                          .frames = run->images.frames,
                          .stride = run->images.stride};
    size_t bin, end;
    for (sd_chunk_range(run->mix.bins, chunk, &bin, &end); bin < end; bin++)
        sd_demix_kernels()->project_to_mixture(
            &shape, sd_spectrogram_row(&run->mix, bin, 0), sd_spectrogram_row(&run->images, bin, 0),
            run->scratch + thread * scratch_floats(&run->images));
}

static stemd_status project_to_mixture(const sd_context *context, const sd_stft *stft,
                                       const sd_signal *mix, sd_signal *images, int count,
                                       sd_arena *arena)
{
    size_t frames = sd_stft_frames(stft, mix->length);
    projection run = {.mix = sd_spectrogram_alloc(arena, stft->bins, frames, 1),
                      .images = sd_spectrogram_alloc(arena, stft->bins, frames, count)};
    run.scratch =
        sd_arena_floats(arena, sd_pool_threads(context->pool) * scratch_floats(&run.images));
    if (arena->failed)
        return sd_out_of_memory(context->error);
    for (int c = 0; c < mix->channels; c++) {
        SD_TRY(sd_progress(context, c, mix->channels));
        sd_signal microphone = sd_signal_channel(mix, c),
                  heard = {.channels = count, .length = mix->length};
        for (int n = 0; n < count; n++)
            heard.channel[n] = images[n].channel[c];
        sd_stft_forward(stft, &microphone, &run.mix);
        sd_stft_forward(stft, &heard, &run.images);
        sd_pool_run(context->pool, SD_CHUNKS, project_chunk, &run);
        sd_stft_inverse(stft, &run.images, &heard);
    }
    return STEMD_OK;
}

stemd_status sd_enforce_consistency(const sd_context *context, sd_stft_shape shape,
                                    const sd_signal *mix, sd_signal *images, int count)
{
    sd_arena arena = {};
    sd_stft *stft = sd_stft_of_shape(shape, context->pool);
    stemd_status status = stft ? project_to_mixture(context, stft, mix, images, count, &arena)
                               : sd_out_of_memory(context->error);
    sd_stft_destroy(stft);
    sd_arena_free(&arena);
    return status;
}
