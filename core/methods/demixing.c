#include "core/methods/demixing.h"

#include "core/kernels/kernels.h"
#include "core/source/flat.h"

#include <math.h>

stemd_status sd_room_start(sd_job *job, const sd_block *first, size_t size, int best_iterations,
                           void **state)
{
    sd_room_settings *settings = *state = sd_arena_alloc(&job->arena, 1, size);
    if (!settings)
        return sd_out_of_memory(job->error);
    job->learns_room = true;
    settings->iterations =
        (int)sd_job_number(job, STEMD_OPT_ITERATIONS, job->paper ? 100 : best_iterations);
    settings->seed = (uint64_t)sd_job_number(job, STEMD_OPT_SEED, 0);
    if (job->paper)
        return sd_job_stft(job, SD_WINDOW_HAMMING, 256, 2, &settings->stft);
    double seconds = (double)first->mix.length / job->rate;
    return sd_job_stft(job, SD_WINDOW_HANN, seconds < 12 ? 256 : 512, 4, &settings->stft);
}

void sd_room_stop(void *state)
{
    sd_stft_destroy(((sd_room_settings *)state)->stft);
}

stemd_status sd_room_add_sources(sd_job *job, sd_room_settings *settings, bool determined)
{
    settings->sources = (int)sd_job_number(job, STEMD_OPT_SOURCES, SD_MAX(job->channels, 2));
    if (determined && settings->sources > job->channels)
        return stemd_fail(job->error, STEMD_ERR_UNSUITABLE, "too few microphones");
    sd_job_add_unnamed_stems(job, settings->sources);
    job->leaves_a_rest = determined && settings->sources < job->channels;
    return STEMD_OK;
}

stemd_status sd_demixing_begin(sd_job *job, const sd_stft *stft, const sd_signal *mix, int sources,
                               sd_arena *arena, sd_demixer *demixer)
{
    SD_TRY(sd_job_advance(job, "stft", 0.01));
    sd_spectrogram x =
        sd_spectrogram_alloc(arena, stft->bins, sd_stft_frames(stft, mix->length), mix->channels);
    if (arena->failed)
        return sd_out_of_memory(job->error);
    sd_stft_forward(stft, mix, &x);
    sd_demixer_init(demixer, &x, job->pool, arena);
    if (arena->failed)
        return sd_out_of_memory(job->error);
    if (sources < mix->channels)
        sd_demixer_start_from_components(demixer);
    return STEMD_OK;
}

stemd_status sd_run_auxiva(sd_job *job, sd_demixer *demixer, int sources, int iterations,
                           double share)
{
    sd_arena arena = {0};
    sd_source_model *model = sd_flat_model(&demixer->x, sources, &arena);
    stemd_status status = model ? sd_demixer_iterate(demixer, model, iterations, job, share)
                                : sd_out_of_memory(job->error);
    sd_arena_free(&arena);
    return status;
}

stemd_status sd_run_ilrma(sd_job *job, sd_demixer *demixer, int sources, size_t bases, sd_ggd ggd,
                          sd_random *random, int iterations, double share)
{
    sd_arena arena = {0};
    sd_nmf nmf;
    sd_nmf_init(&nmf, &demixer->x, sources, bases, sd_low_rank_exponent(ggd), random, &arena);
    sd_source_model *model = sd_low_rank_model(&nmf, ggd, &arena);
    stemd_status status = model ? sd_demixer_iterate(demixer, model, iterations, job, share)
                                : sd_out_of_memory(job->error);
    sd_arena_free(&arena);
    return status;
}

stemd_status sd_demixing_finish(sd_job *job, const sd_stft *stft, const sd_demixer *demixer,
                                const sd_block *block, sd_signal *images)
{
    const sd_spectrogram *x = &demixer->x;
    sd_spectrogram image = sd_spectrogram_alloc(block->arena, x->bins, x->frames, x->channels);
    if (block->arena->failed)
        return sd_out_of_memory(job->error);
    for (int n = 0; n < job->stem_count; n++) {
        SD_TRY(sd_job_advance(job, "synthesis", 0.01));
        sd_demixer_image(demixer, n, &image);
        sd_stft_inverse(stft, &image, &images[n]);
    }
    return STEMD_OK;
}
