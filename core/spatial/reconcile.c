#include "core/spatial/reconcile.h"

#include "core/spatial/demix_kernels.h"

typedef struct {
    sd_spectrogram mix, images; /* at one microphone */
    float *scratch;             /* for each thread */
} reconciler;

static size_t scratch_floats(const sd_spectrogram *images)
{
    return images->channels * images->stride;
}

static void reconcile_chunk(void *context, size_t chunk, int thread)
{
    const reconciler *run = context;
    sd_bin_shape shape = {run->images.channels, run->images.frames, .stride = run->images.stride};
    size_t bin, end;
    for (sd_chunk_range(run->mix.bins, chunk, &bin, &end); bin < end; bin++)
        sd_demix_kernels()->reconcile(&shape, sd_spectrogram_row(&run->mix, bin, 0),
                                      sd_spectrogram_row(&run->images, bin, 0),
                                      run->scratch + thread * scratch_floats(&run->images));
}

static stemd_status reconcile(sd_job *job, const sd_stft *stft, const sd_signal *mix,
                              sd_signal *images, int count, sd_arena *arena)
{
    size_t frames = sd_stft_frames(stft, mix->length);
    reconciler run = {sd_spectrogram_alloc(arena, stft->bins, frames, 1),
                      .images = sd_spectrogram_alloc(arena, stft->bins, frames, count)};
    run.scratch = sd_arena_floats(arena, sd_pool_threads(job->pool) * scratch_floats(&run.images));
    if (arena->failed)
        return sd_out_of_memory(job->error);
    for (int c = 0; c < mix->channels; c++) {
        SD_TRY(sd_job_advance(job, "synthesis", 0.005));
        sd_signal microphone = sd_signal_channel(mix, c),
                  heard = {.channels = count, .length = mix->length};
        for (int n = 0; n < count; n++)
            heard.channel[n] = images[n].channel[c];
        sd_stft_forward(stft, &microphone, &run.mix);
        sd_stft_forward(stft, &heard, &run.images);
        sd_pool_run(job->pool, SD_CHUNKS, reconcile_chunk, &run);
        sd_stft_inverse(stft, &run.images, &heard);
    }
    return STEMD_OK;
}

stemd_status sd_reconcile(sd_job *job, const sd_signal *mix, sd_signal *images, int count,
                          size_t window)
{
    sd_arena arena = {0};
    sd_stft *stft = sd_stft_create(SD_WINDOW_SINE, window, window / 2, job->pool);
    stemd_status status =
        stft ? reconcile(job, stft, mix, images, count, &arena) : sd_out_of_memory(job->error);
    sd_stft_destroy(stft);
    sd_arena_free(&arena);
    return status;
}
