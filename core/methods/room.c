/* Sets up a method that models a room, and takes each block to and from its spectrogram. */
#include "core/methods/demixing.h"

#include "core/nn/model.h"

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
    const stemd_start *start = run->start;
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
    sd_demixing run = {job, room, job->paper ? job->runtime->start : NULL,
                       .block_arena = block->arena, .random = {room->seed}};
    SD_TRY(sd_bands_split(&room->bands, job, &block->mix, &run.split, block->arena));
    stemd_status status = begin(&run);
    sd_arena_free(&run.arena);
    return status ? status
                  : sd_bands_join(&room->bands, job, &block->mix, &run.split, room->sources, images,
                                  block->arena);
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
