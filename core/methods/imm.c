/* IMM (Durrieu, EUSIPCO 2009): a lead and its accompaniment, in three rounds. The first
 * finds the melody, the second fits the model with the lead held to it (V-IMM), and the third adds
 * the lead's unvoiced part (VU-IMM). docs/melody.md says how the two presets differ. */
#include "core/methods/imm.h"

#include "core/imm/cues.h"
#include "core/imm/melody.h"
#include "core/imm/track.h"
#include "core/imm/views.h"
#include "core/methods/method.h"

#include <cblas.h>
#include <string.h>

typedef struct {
    double min_f0, max_f0;
    int semitone_steps, reach, bumps, filters, bases, iterations;
    double knee_hz; /* bands widen by a bin at each multiple of it */
    float least, pan_exponent;
    unsigned steps[SD_IMM_MAX_STEPS + 1];
} preset;

static const preset paper = {
    .min_f0 = 100,
    .max_f0 = 800,
    .semitone_steps = 20,
    .reach = 10,
    .bumps = 30,
    .filters = 10,
    .bases = 40,
    .iterations = 30,
    .knee_hz = INFINITY,
    .least = 1e-9F,
    .pan_exponent = 0.2F,
    .steps = {SD_IMM_PITCH_GAINS, SD_IMM_FILTER_GAINS, SD_IMM_BACKING_GAINS, SD_IMM_FILTER_SHAPES,
              SD_IMM_BACKING_SPECTRA, SD_IMM_LEAD_PAN, SD_IMM_BACKING_PAN},
};

static const preset best = {
    .min_f0 = 80,
    .max_f0 = 1400,
    .semitone_steps = 5,
    .reach = 4,
    .bumps = 50,
    .filters = 12,
    .bases = 30,
    .iterations = 16,
    .knee_hz = 800,
    .least = 1e-4F,
    .pan_exponent = 1,
    .steps = {SD_IMM_PITCH_GAINS | SD_IMM_BACKING_GAINS,
              SD_IMM_FILTER_GAINS | SD_IMM_BACKING_SPECTRA,
              SD_IMM_FILTER_SHAPES | SD_IMM_BACKING_PAN, SD_IMM_LEAD_PAN},
};

typedef struct {
    const sd_job *job;
    const preset *preset;
    sd_stft *stft, *harmonics_stft;
    sd_imm_design design;
    int iterations;
    bool stereo, unvoiced;
    sd_random random;
} settings;

stemd_status sd_imm_check_options(const stemd_options *options, stemd_error *error)
{
    const stemd_option_value *stems = &options->values[STEMD_OPT_STEMS];
    const stemd_option_value *sources = &options->values[STEMD_OPT_SOURCES];
    const stemd_option_value *low = &options->values[STEMD_OPT_MIN_F0];
    const stemd_option_value *high = &options->values[STEMD_OPT_MAX_F0];
    if (sources->set && sources->number != 2)
        return stemd_fail(error, STEMD_ERR_OPTION,
                          "method imm always gives 2 sources, lead and accompaniment, not %s",
                          sources->text);
    char name[STEMD_NAME_SIZE];
    for (const char *list = stems->text; stems->set && sd_list_next(&list, name, sizeof name);)
        if (strcasecmp(name, "lead") != 0 && strcasecmp(name, "accompaniment") != 0)
            return stemd_fail(error, STEMD_ERR_OPTION,
                              "method imm gives the stems lead and accompaniment, not '%s'", name);
    bool published = strcmp(stemd_options_text(options, STEMD_OPT_PRESET), "paper") == 0;
    double min_f0 = low->set ? low->number : (published ? &paper : &best)->min_f0;
    double max_f0 = high->set ? high->number : (published ? &paper : &best)->max_f0;
    if (max_f0 < min_f0 * exp2(1.0 / 12))
        return stemd_fail(error, STEMD_ERR_OPTION,
                          "max_f0 (%g Hz) must be at least a semitone above min_f0 (%g Hz)", max_f0,
                          min_f0);
    return STEMD_OK;
}

static bool is_playable(const sd_job *job, double hz)
{
    return hz >= 16 && hz < 0.45 * job->rate;
}

/* A user's melody is obeyed even outside the pitch range. */
static sd_imm_scale choose_scale(sd_job *job, const preset *chosen)
{
    double low = sd_job_number(job, STEMD_OPT_MIN_F0, chosen->min_f0);
    double high = sd_job_number(job, STEMD_OPT_MAX_F0, chosen->max_f0);
    const stemd_melody *melody = job->runtime->melody;
    for (size_t i = 0; melody && i < melody->count; i++) {
        double hz = melody->points[i].hz;
        if (is_playable(job, hz) && hz < low * 0.99)
            low = hz * 0.95;
        if (is_playable(job, hz) && hz > high * 1.01)
            high = hz * 1.05;
    }
    return sd_imm_scale_make(low, high, chosen->semitone_steps);
}

static stemd_status choose_stft(sd_job *job, settings *s)
{
    if (job->paper) {
        /* The least power of two that lasts 46.4 ms, and a hop near 5.8 ms. */
        double window_ms = 1000 * exp2(ceil(log2(0.0464 * job->rate))) / job->rate;
        return sd_job_stft(job, SD_WINDOW_SINE, window_ms, (int)lround(window_ms / 5.8), &s->stft);
    }
    SD_TRY(sd_job_stft(job, SD_WINDOW_HANN, 76, 4, &s->stft));
    s->harmonics_stft = sd_imm_harmonics_stft(job->rate, job->pool);
    return s->harmonics_stft ? STEMD_OK : sd_out_of_memory(job->error);
}

static const sd_stft *melody_stft(const settings *s)
{
    return s->harmonics_stft ? s->harmonics_stft : s->stft;
}

/* White as published; otherwise only the hiss of consonants, which catches fewer drums. */
static float *unvoiced_spectrum(sd_job *job, const sd_imm_bands *bands, double bin_hz)
{
    float *row = sd_arena_floats(&job->arena, bands->stride);
    for (size_t b = 0; row && b < bands->count; b++) {
        double rise = pow((double)bands->edges[b] * bin_hz / 3000, 4);
        row[b] = job->paper ? 1 : (float)(rise / (1 + rise));
    }
    return row;
}

static stemd_status make_design(sd_job *job, settings *s)
{
    const preset *chosen = s->preset;
    double bin_hz = (double)job->rate / (double)s->stft->size;
    sd_imm_design *design = &s->design;
    *design = (sd_imm_design){
        .bands = sd_imm_bands_make(s->stft->bins, fmax(chosen->knee_hz / bin_hz, 16), &job->arena),
        .scale = choose_scale(job, chosen),
        .bumps = chosen->bumps,
        .filters = chosen->filters,
        .bases = (int)sd_job_number(job, STEMD_OPT_BASES, chosen->bases),
        .reach = chosen->reach,
        .least = chosen->least,
    };
    design->source_spectra =
        sd_imm_source_spectra(&design->scale, s->stft, job->rate, &design->bands, &job->arena);
    design->unvoiced_spectrum = unvoiced_spectrum(job, &design->bands, bin_hz);
    if (sd_job_number(job, STEMD_OPT_SMOOTH_FILTERS, true))
        design->bump_spectra = sd_imm_bump_spectra(design->bumps, &design->bands, &job->arena);
    return job->arena.failed || !design->source_spectra ? sd_out_of_memory(job->error) : STEMD_OK;
}

static stemd_status start(sd_job *job, const sd_block *first, void **state)
{
    settings *s = *state = sd_arena_alloc(&job->arena, 1, sizeof *s);
    if (!s)
        return sd_out_of_memory(job->error);
    sd_job_add_stem(job, "lead");
    sd_job_add_stem(job, "accompaniment");
    s->job = job;
    s->preset = job->paper ? &paper : &best;
    s->iterations = (int)sd_job_number(job, STEMD_OPT_ITERATIONS, s->preset->iterations);
    s->stereo = sd_job_number(job, STEMD_OPT_STEREO, true) && job->channels > 1;
    s->unvoiced = sd_job_number(job, STEMD_OPT_UNVOICED, true);
    s->random.state = (uint64_t)sd_job_number(job, STEMD_OPT_SEED, 0);
    SD_TRY(sd_job_progress(job, "dictionary", 0));
    SD_TRY(choose_stft(job, s));
    SD_TRY(make_design(job, s));
    /* A silent recording never reaches `separate`, and has a melody all the same. */
    sd_imm_track none = {.hop = melody_stft(s)->hop};
    int64_t end = (int64_t)first->mix.length;
    return sd_imm_melody_extend(&job->result->melody, &none, job->rate, end, end)
               ? STEMD_OK
               : sd_out_of_memory(job->error);
}

static sd_imm_round make_round(const settings *s, const char *stage, double share)
{
    return (sd_imm_round){s->preset->steps, 0,     s->preset->pan_exponent,
                          s->iterations,    stage, share};
}

/* Round 1. */
static stemd_status find_melody(sd_job *job, settings *s, const sd_block *block,
                                const sd_signal *wavering, sd_imm_track *track)
{
    sd_imm_round round = make_round(s, "melody", 0.55);
    sd_random random = {sd_random_bits(&s->random)}; /* so that skipping it changes no other draw */
    SD_TRY(sd_job_advance(job, round.stage, 0.1));
    if (job->runtime->melody) {
        sd_imm_track_from_melody(job->runtime->melody, job->rate, track);
        return STEMD_OK;
    }
    if (job->paper)
        return sd_imm_track_by_model(job, &s->design, s->stft, &block->mix, &round, &random, track);
    return sd_imm_track_by_harmonics(job, &s->design.scale, s->harmonics_stft, wavering, track);
}

/* `energy` is the separated lead's, for each frame of s->stft; it is overwritten. */
static stemd_status report_melody(sd_job *job, const settings *s, const sd_block *block,
                                  sd_imm_track *track, float *energy)
{
    if (!job->paper && !job->runtime->melody) {
        /* Where the path only followed the band, the fit has left next to nothing in the lead. */
        size_t frames = sd_stft_frames(s->stft, block->mix.length);
        for (size_t n = 0; n < frames; n++)
            energy[n] = sqrtf(energy[n]);
        sd_imm_track_silence_weak(track, energy, frames, s->stft->hop, 0.12);
    }
    /* Two blocks' tracks meet in the middle of their overlap, where both had the most to go on. */
    int64_t from = block->start + (int64_t)block->overlap / 2;
    int64_t end = block->start + (int64_t)block->mix.length;
    return sd_imm_melody_extend(&job->result->melody, track, job->rate, from, end)
               ? STEMD_OK
               : sd_out_of_memory(job->error);
}

static sd_imm_views choose_views(const sd_job *job, const settings *s, const sd_block *block,
                                 const sd_signal *wavering, const float *hz)
{
    if (job->paper)
        return s->stereo ? sd_imm_views_by_channel(&block->mix) : sd_imm_views_whole(&block->mix);
    float direction[STEMD_MAX_CHANNELS];
    if (s->stereo)
        sd_imm_lead_direction(s->stft, job->rate, wavering, hz, direction);
    return sd_imm_views_split(job->pool, &block->mix, wavering, s->stereo ? direction : NULL,
                              block->arena);
}

/* Round 2. */
static stemd_status fit_voiced(sd_job *job, settings *s, sd_imm_model *model, const float *hz,
                               int *atoms)
{
    const sd_imm_scale *scale = &s->design.scale;
    for (size_t n = 0; n < model->frames; n++)
        atoms[n] =
            is_playable(job, hz[n])
                ? (int)fmin(fmax(round(sd_imm_scale_step(scale, hz[n])), 0), scale->count - 1)
                : SD_IMM_SILENT;
    sd_imm_model_follow(model, atoms);
    float offset = job->paper ? 0 : 1;
    sd_imm_model_draw_lead(model, offset, &s->random);
    sd_imm_model_draw_backing(model, offset, &s->random);
    /* The lead starts too loud, or the accompaniment's free spectra would learn its notes. */
    if (!job->paper)
        sd_imm_model_match_level(model, 4);
    sd_imm_round round = make_round(s, "voiced", (0.9 - job->block_fraction) * 0.6);
    return sd_imm_fit(job, model, &round);
}

/* Consonants lie beside sung notes, so the unvoiced atom starts faint there and nowhere else. */
static void seed_consonants(sd_imm_model *model, size_t reach)
{
    for (size_t n = 0; n < model->frames; n++) {
        float level = 1e-3F * cblas_sasum(model->width, model->pitch_gains + n * model->width, 1);
        for (size_t k = n - SD_MIN(n, reach); k < SD_MIN(n + reach + 1, model->frames); k++)
            model->unvoiced_gains[k] = SD_MAX(model->unvoiced_gains[k], level);
    }
}

/* Round 3. The filters' shapes are frozen, or with a flat source they could model anything. */
static stemd_status fit_unvoiced(sd_job *job, settings *s, sd_imm_model *model)
{
    sd_imm_round round = make_round(s, "unvoiced", 0.9 - job->block_fraction);
    round.frozen = SD_IMM_FILTER_SHAPES;
    if (job->paper) {
        for (size_t n = 0; n < model->frames; n++)
            model->unvoiced_gains[n] = 1;
        sd_imm_model_draw_backing(model, 0, &s->random);
    } else {
        seed_consonants(model, (size_t)(0.15 * job->rate) / s->stft->hop);
        round.iterations = (s->iterations + 3) / 4;
    }
    return sd_imm_fit(job, model, &round);
}

static stemd_status separate(sd_job *job, void *state, const sd_block *block, sd_signal *images)
{
    settings *s = state;
    SD_TRY(sd_job_images(job, &block->mix, images, block->arena));
    sd_signal *lead = &images[0], *accompaniment = &images[1];
    /* Until the end, the accompaniment's memory holds the wavering part. */
    sd_signal *wavering = accompaniment;
    size_t length = block->mix.length, frames = sd_stft_frames(s->stft, length);
    float *hz = sd_arena_floats(block->arena, frames);
    int *atoms = sd_arena_alloc(block->arena, frames, sizeof *atoms);
    const sd_stft *tracked = melody_stft(s);
    sd_imm_track track = {block->start, tracked->hop, sd_stft_frames(tracked, length), NULL};
    track.hz = sd_arena_floats(block->arena, track.frames);
    float *energy = sd_arena_floats(block->arena, frames);
    if (block->arena->failed)
        return sd_out_of_memory(job->error);
    SD_TRY(sd_job_progress(job, "stft", 0));
    if (!job->paper)
        SD_TRY(sd_imm_wavering_part(job, &block->mix, wavering));
    SD_TRY(find_melody(job, s, block, wavering, &track));
    for (size_t n = 0; n < frames; n++)
        hz[n] = sd_imm_track_at(&track, block->start + (int64_t)(n * s->stft->hop));

    SD_TRY(sd_job_advance(job, "stft", 0.05));
    sd_imm_views views = choose_views(job, s, block, wavering, hz);
    sd_imm_model model = sd_imm_model_alloc(&s->design, frames, views.count, false, block->arena);
    if (block->arena->failed)
        return sd_out_of_memory(job->error);
    sd_imm_views_power(&views, s->stft, &s->design.bands, s->design.least, model.power);
    SD_TRY(fit_voiced(job, s, &model, hz, atoms));
    if (s->unvoiced)
        SD_TRY(fit_unvoiced(job, s, &model));

    SD_TRY(sd_imm_wiener_gains(job, &model, energy));
    sd_imm_views_filter(&views, s->stft, &s->design.bands, model.power, lead);
    sd_signal_remainder(job->pool, accompaniment, &block->mix, lead, 1);
    return report_melody(job, s, block, &track, energy);
}

/* Only at the end is the recording's length known. */
static void check_melody_fits(const sd_job *job, const stemd_melody *given)
{
    stemd_result *result = job->result;
    double seconds = (double)result->frames / job->rate;
    double last = given->points[given->count - 1].seconds;
    bool sounds = false;
    for (size_t i = 0; i < result->melody.count; i++)
        sounds |= is_playable(job, result->melody.points[i].hz);
    if (!sounds || last > 2 * seconds + 1)
        sd_warn(&result->warnings, "melody_mismatch",
                "the melody runs to %g s and the recording to %g s%s; its rows must be seconds "
                "and Hz",
                last, seconds, sounds ? "" : ", with no pitch in that time, so the lead is silent");
}

static void stop(void *state)
{
    settings *s = state;
    if (s->job->runtime->melody && s->job->runtime->melody->count)
        check_melody_fits(s->job, s->job->runtime->melody);
    sd_stft_destroy(s->stft);
    sd_stft_destroy(s->harmonics_stft);
}

const sd_method sd_method_imm = {
    {"imm",
     "A lead of any instrument, its accompaniment and its melody, by a source/filter model."},
    start,
    separate,
    stop,
};
