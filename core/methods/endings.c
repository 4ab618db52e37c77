/* From a fitted spatial model to the images. */
#include "core/methods/demixing.h"
#include "core/spatial/polish.h"
#include "core/spatial/reconcile.h"
#include "core/spatial/refit.h"

#include <math.h>

stemd_status sd_finish_with(sd_demixing *run, sd_imager imager, const void *model)
{
    SD_TRY(sd_job_images(run->job, &run->split.low, run->split.images, run->block_arena));
    for (int n = 0; n < run->room->sources; n++) {
        SD_TRY(sd_job_advance(run->job, "synthesis", 0.01));
        imager(model, n, &run->spare);
        sd_stft_inverse(run->room->stft, &run->spare, &run->split.images[n]);
    }
    return STEMD_OK;
}

static void back_project(const void *demixer, int source, sd_spectrogram *out)
{
    sd_demixer_image(demixer, source, out);
}

stemd_status sd_finish_by_back_projection(sd_demixing *run)
{
    return sd_finish_with(run, back_project, &run->demixer);
}

/* A length near `seconds` that transforms quickly, and is a multiple of 32. */
static size_t samples_near(const sd_demixing *run, double seconds)
{
    return 4 * sd_fft_fast_size((size_t)(seconds * run->room->bands.low_rate / 4));
}

static stemd_status polish(sd_demixing *run, sd_signal *outputs, double share)
{
    const sd_signal *mix = &run->split.low;
    int sources = run->room->sources;
    double seconds = (double)mix->length / run->room->bands.low_rate;
    /* Filters much over a tenth of the recording would fit its accidents rather than the room. None
     * is a long power of two, whose FFT would thrash the cache and take twice the time. */
    double filter_seconds = seconds < 7 ? 0.56 : seconds < 12 ? 1.12 : seconds < 25 ? 2 : 2.24;
    double refit_seconds = seconds < 7 ? 0.5 : seconds < 25 ? 1 : 2;
    int iterations = sd_starts_nearly_separated(run->job) ? SD_MIN(5 * (sources - 1), 16) : 16;
    /* A user who asks for a short window is saying that the room is dry. */
    double window = (double)run->room->stft->size / run->room->bands.low_rate;
    sd_polish_settings settings = {
        iterations, samples_near(run, fmin(filter_seconds, 8.75 * window)),
        samples_near(run, fmin(mix->channels > 2 ? 0.128 : 0.256, window))};
    SD_TRY(sd_polish(run->job, &settings, outputs, share));
    SD_TRY(sd_job_images(run->job, mix, run->split.images, run->block_arena));
    SD_TRY(sd_refit_images(run->job, mix, outputs, sources,
                           samples_near(run, fmin(refit_seconds, 8.75 * window)),
                           run->split.images));
    return sources < mix->channels
               ? STEMD_OK
               : sd_reconcile(run->job, mix, run->split.images, sources, samples_near(run, 0.128));
}

stemd_status sd_finish_by_polishing(sd_demixing *run, double share)
{
    const sd_signal *mix = &run->split.low;
    if (mix->length < (size_t)4 * run->room->bands.low_rate)
        return sd_finish_by_back_projection(run);
    sd_arena arena = {0};
    sd_signal outputs = sd_signal_buffer(&arena, mix->channels, mix->length);
    if (arena.failed)
        return sd_out_of_memory(run->job->error);
    sd_demixer_outputs(&run->demixer, &run->spare);
    sd_stft_inverse(run->room->stft, &run->spare, &outputs);
    sd_arena_free(&run->arena);
    stemd_status status = polish(run, &outputs, share);
    sd_arena_free(&arena);
    return status;
}
