#include "core/methods/demixing.h"

#include "core/nn/model.h"
#include "core/source/flat.h"
#include "core/spatial/polish.h"
#include "core/spatial/reconcile.h"
#include "core/spatial/refit.h"

#include <math.h>

/* Longer windows cancel more of a room's echo, which matters more with more sources, but leave
 * fewer frames to learn from. */
static double window_ms_for(double seconds, int sources)
{
    if (seconds < 12)
        return seconds < 3 ? 128 : 256;
    return sources > 2 && seconds >= 25 ? 1024 : 512;
}

static stemd_status start_paper_stft(sd_job *job, sd_stft **stft)
{
    const sd_model *model = job->model;
    if (!model || model->architecture != SD_PAPER_MLP)
        return sd_job_stft(job, SD_WINDOW_HAMMING, 256, 2, stft);
    return sd_job_stft(job, model->window, model->window_ms,
                       (int)lround(model->window_ms / model->hop_ms), stft);
}

stemd_status sd_room_start(sd_job *job, const sd_block *first, sd_room_method method, void **state)
{
    sd_room *room = *state = sd_arena_alloc(&job->arena, 1, method.state_size);
    if (!room)
        return sd_out_of_memory(job->error);
    job->learns_room = true;
    room->separate = method.separate;
    room->iterations =
        (int)sd_job_number(job, STEMD_OPT_ITERATIONS, job->paper ? 100 : method.best_iterations);
    room->seed = (uint64_t)sd_job_number(job, STEMD_OPT_SEED, 0);
    SD_TRY(sd_bands_init(&room->bands, job, job->paper || !method.low_band_only));
    if (job->paper)
        return start_paper_stft(job, &room->stft);
    double window_ms = window_ms_for((double)first->mix.length / job->rate, sd_sources_asked(job));
    if (method.best_window_ms)
        window_ms = fmin(window_ms, method.best_window_ms);
    return sd_job_stft_at(job, room->bands.low_rate, SD_WINDOW_HANN, window_ms, 4, &room->stft);
}

void sd_room_stop(void *state)
{
    sd_room *room = state;
    sd_stft_destroy(room->stft);
    sd_bands_free(&room->bands);
}

static const stemd_start *given_start(const sd_demixing *run)
{
    return run->job->paper ? run->job->runtime->start : NULL;
}

static stemd_status begin(sd_demixing *run)
{
    const sd_stft *stft = run->room->stft;
    const sd_signal *mix = &run->split.low;
    size_t frames = sd_stft_frames(stft, mix->length);
    sd_spectrogram x = sd_spectrogram_alloc(&run->arena, stft->bins, frames, mix->channels);
    run->spare = sd_spectrogram_alloc(&run->arena, stft->bins, frames, mix->channels);
    if (run->arena.failed)
        return sd_out_of_memory(run->job->error);
    sd_stft_forward(stft, mix, &x);
    sd_demixer_init(&run->demixer, &x, run->job->pool, &run->arena);
    if (run->arena.failed)
        return sd_out_of_memory(run->job->error);
    const stemd_start *start = given_start(run);
    if (start && (start->bins != x.bins || start->frames != frames))
        return stemd_fail(run->job->error, STEMD_ERR_OPTION,
                          "the start must have %zu bins and %zu frames", x.bins, frames);
    for (size_t bin = 0; start && start->demixing && bin < x.bins; bin++)
        sd_demixer_set(&run->demixer, bin,
                       (const sd_complex *)start->demixing + bin * x.channels * x.channels);
    return run->room->separate(run);
}

stemd_status sd_room_separate(sd_job *job, void *state, const sd_block *block, sd_signal *images)
{
    const sd_room *room = state;
    sd_demixing run = {job, room, .random = {room->seed}};
    SD_TRY(sd_bands_split(&room->bands, job, &block->mix, images, &run.split, block->arena));
    stemd_status status = begin(&run);
    sd_arena_free(&run.arena);
    return status ? status : sd_bands_join(&room->bands, job, &run.split, room->sources, images);
}

int sd_sources_asked(const sd_job *job)
{
    return (int)sd_asked_or(job->options, STEMD_OPT_SOURCES, SD_MAX(job->channels, 2));
}

bool sd_starts_nearly_separated(const sd_job *job)
{
    return sd_sources_asked(job) == job->channels && sd_has_close_microphones(&job->survey);
}

stemd_status sd_check_demixable(sd_job *job, int sources)
{
    static const char advice[] =
        "use method=wiener for music, or method=fastmnmf for more talkers than microphones";
    if (SD_MAX(sources, 2) > job->channels)
        return stemd_fail(
            job->error, STEMD_ERR_UNSUITABLE,
            "%s needs a microphone for each of %d sources, and the recording has %d channel%s; %s",
            job->result->method, SD_MAX(sources, 2), job->channels, job->channels > 1 ? "s" : "",
            advice);
    if (job->survey.independent && sources > job->survey.independent)
        sd_warn(&job->result->warnings, "unsuitable_method",
                "%s needs a different channel for each of %d sources, and the recording has %d; %s",
                job->result->method, sources, job->survey.independent, advice);
    return STEMD_OK;
}

stemd_status sd_room_add_sources(sd_job *job, sd_room *room, bool demixes)
{
    room->sources = sd_sources_asked(job);
    sd_job_add_unnamed_stems(job, room->sources);
    job->leaves_a_rest = demixes && room->sources < job->channels;
    if (!demixes && job->survey.independent == 1)
        sd_warn(&job->result->warnings, "unsuitable_method",
                "%s tells sources apart by where they are, which one channel does not show; use "
                "method=wiener for music",
                job->result->method);
    return demixes ? sd_check_demixable(job, room->sources) : STEMD_OK;
}

/* How many of the demixer's outputs are sources rather than background. */
static int demixed_sources(const sd_demixing *run)
{
    return SD_MIN(run->room->sources, run->demixer.x.channels);
}

void sd_demixing_prepare(sd_demixing *run)
{
    if (run->room->sources < run->demixer.x.channels &&
        !(given_start(run) && given_start(run)->demixing))
        sd_demixer_start_from_components(&run->demixer);
}

void sd_demixing_nmf(sd_demixing *run, sd_nmf *nmf, int sources, size_t bases, float exponent,
                     sd_arena *arena)
{
    sd_nmf_init(nmf, &run->demixer.x, sources, bases, exponent, &run->random, arena);
    if (given_start(run) && !arena->failed)
        sd_nmf_set(nmf, given_start(run));
}

static stemd_status iterate_and_free(sd_demixing *run, sd_source_model *model, int iterations,
                                     double share, sd_arena *arena)
{
    stemd_status status =
        model ? sd_demixer_iterate(&run->demixer, model, iterations, run->job, share)
              : sd_out_of_memory(run->job->error);
    sd_arena_free(arena);
    return status;
}

stemd_status sd_run_auxiva(sd_demixing *run, int iterations, double share)
{
    sd_arena arena = {0};
    return iterate_and_free(run, sd_flat_model(&run->demixer.x, demixed_sources(run), &arena),
                            iterations, share, &arena);
}

stemd_status sd_run_ilrma(sd_demixing *run, size_t bases, sd_ggd ggd, int iterations, double share)
{
    sd_arena arena = {0};
    sd_nmf nmf;
    sd_demixing_nmf(run, &nmf, demixed_sources(run), bases, sd_low_rank_exponent(ggd), &arena);
    return iterate_and_free(run, sd_low_rank_model(&nmf, ggd, &arena), iterations, share, &arena);
}

stemd_status sd_run_ordering(sd_demixing *run, const sd_variances *guide)
{
    SD_TRY(sd_job_advance(run->job, "ordering", 0.01));
    const sd_spectrogram *x = &run->demixer.x;
    sd_arena arena = {0};
    sd_variances microphones;
    /* Close microphones are a guide in themselves, even to a talker who has yet to speak. */
    if (!guide && sd_starts_nearly_separated(run->job)) {
        microphones = sd_variances_alloc(x, x->channels, &arena);
        for (int c = 0; !arena.failed && c < x->channels; c++)
            sd_variances_set(&microphones, c, x, c, 1);
        guide = &microphones;
    }
    bool ordered =
        !arena.failed && sd_order_bins(&run->demixer, demixed_sources(run), guide,
                                       guide == &microphones ? SD_GUIDE_LEADS : SD_GUIDE_HINTS);
    sd_arena_free(&arena);
    if (!ordered)
        return sd_out_of_memory(run->job->error);
    sd_demixer_rescale(&run->demixer, SD_NEAREST_MICROPHONE);
    return STEMD_OK;
}

stemd_status sd_run_blind_start(sd_demixing *run, double share)
{
    sd_demixing_prepare(run);
    bool head_start = sd_starts_nearly_separated(run->job);
    SD_TRY(sd_run_auxiva(run, head_start ? 6 : 20, share / 3));
    SD_TRY(sd_run_ordering(run, NULL));
    if (head_start)
        return STEMD_OK;
    SD_TRY(sd_run_ilrma(run, 2, (sd_ggd){2, 2}, 15, 2 * share / 3));
    return sd_run_ordering(run, NULL);
}

stemd_status sd_finish_with(sd_demixing *run, sd_imager imager, const void *model)
{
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
    /* Filters much over a tenth of the recording would fit its accidents rather than the room. */
    double seconds = (double)mix->length / run->room->bands.low_rate;
    double filter_seconds = seconds < 7 ? 0.512 : seconds < 12 ? 1.024 : 2.048;
    double refit_seconds = seconds < 7 ? 0.512 : seconds < 25 ? 1.024 : 2.048;
    int iterations = sd_starts_nearly_separated(run->job) ? SD_MIN(5 * (sources - 1), 16) : 16;
    /* A user who asks for a short window is saying that the room is dry. */
    double window = (double)run->room->stft->size / run->room->bands.low_rate;
    sd_polish_settings settings = {
        iterations, samples_near(run, fmin(filter_seconds, 8 * window)),
        samples_near(run, fmin(mix->channels > 2 ? 0.128 : 0.256, window))};
    SD_TRY(sd_polish(run->job, &settings, outputs, share));
    SD_TRY(sd_refit_images(run->job, mix, outputs, sources,
                           samples_near(run, fmin(refit_seconds, 8 * window)), run->split.images));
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
    sd_signal outputs = sd_signal_alloc(&arena, mix->channels, mix->length);
    if (arena.failed)
        return sd_out_of_memory(run->job->error);
    sd_demixer_outputs(&run->demixer, &run->spare);
    sd_stft_inverse(run->room->stft, &run->spare, &outputs);
    sd_arena_free(&run->arena);
    stemd_status status = polish(run, &outputs, share);
    sd_arena_free(&arena);
    return status;
}
