#include "core/imm/separate.h"

#include "core/imm/cues.h"
#include "core/imm/track.h"
#include "core/imm/views.h"

#include <cblas.h>
#include <stdlib.h>

/* White, or a fourth-order high-pass, which catches fewer drums. */
static float *unvoiced_spectrum(sd_imm *imm, double bin_hz)
{
    const sd_imm_bands *bands = &imm->design.bands;
    double corner_hz = imm->settings->unvoiced_hz;
    float *row = sd_arena_floats(&imm->arena, bands->stride);
    for (size_t b = 0; row && b < bands->count; b++) {
        double rise = pow((double)bands->edges[b] * bin_hz, 4);
        row[b] = corner_hz ? (float)(rise / (pow(corner_hz, 4) + rise)) : 1;
    }
    return row;
}

stemd_status sd_imm_init(sd_imm *imm, const sd_context *context, const sd_imm_settings *settings)
{
    const double least_knee_bins = 16;
    *imm = (sd_imm){.settings = settings, .design = settings->design, .random = {settings->seed}};
    SD_TRY(sd_begin_stage(context, "dictionary", 0));
    imm->stft = sd_stft_of_shape(settings->stft, context->pool);
    if (settings->uses_cues)
        imm->harmonics_stft = sd_imm_harmonics_stft(settings->rate, context->pool);
    if (!imm->stft || (settings->uses_cues && !imm->harmonics_stft))
        return sd_out_of_memory(context->error);
    double bin_hz = (double)settings->rate / (double)imm->stft->size;
    sd_imm_design *design = &imm->design;
    design->bands = sd_imm_bands_make(
        imm->stft->bins, fmax(settings->knee_hz / bin_hz, least_knee_bins), &imm->arena);
    if (imm->arena.failed)
        return sd_out_of_memory(context->error);
    design->source_spectra = sd_imm_source_spectra(&design->scale, imm->stft, settings->rate,
                                                   &design->bands, &imm->arena);
    design->unvoiced_spectrum = unvoiced_spectrum(imm, bin_hz);
    if (settings->smooth_filters)
        design->bump_spectra = sd_imm_bump_spectra(design->bumps, &design->bands, &imm->arena);
    return imm->arena.failed || !design->source_spectra ? sd_out_of_memory(context->error)
                                                        : STEMD_OK;
}

void sd_imm_free(sd_imm *imm)
{
    sd_stft_destroy(imm->stft);
    sd_stft_destroy(imm->harmonics_stft);
    free(imm->melody.points);
    sd_arena_free(&imm->arena);
}

static const sd_stft *melody_stft(const sd_imm *imm)
{
    return imm->harmonics_stft ? imm->harmonics_stft : imm->stft;
}

/* Round 1. */
static stemd_status find_melody(sd_imm *imm, const sd_context *context, const sd_signal *mix,
                                const sd_signal *wavering, sd_imm_track *track)
{
    const sd_imm_settings *settings = imm->settings;
    /* Drawn even if unused, so that a user's melody changes no other draw. */
    sd_random random = {sd_random_bits(&imm->random)};
    if (settings->melody) {
        sd_imm_track_from_melody(settings->melody, settings->rate, track);
        return STEMD_OK;
    }
    if (settings->uses_cues)
        return sd_imm_track_by_harmonics(context, settings->rate, &imm->design.scale,
                                         imm->harmonics_stft, wavering, track);
    return sd_imm_track_by_model(context, &imm->design, imm->stft, mix, &settings->round, &random,
                                 track);
}

static sd_imm_views choose_views(const sd_imm *imm, const sd_signal *mix, const sd_signal *wavering,
                                 const float *hz, sd_arena *arena)
{
    const sd_imm_settings *settings = imm->settings;
    if (!settings->uses_cues)
        return settings->stereo ? sd_imm_views_by_channel(mix) : sd_imm_views_whole(mix);
    float direction[STEMD_MAX_MICROPHONES];
    if (settings->stereo)
        sd_imm_lead_direction(imm->stft, settings->rate, wavering, hz, direction);
    return sd_imm_views_split(imm->stft->pool, mix, wavering,
                              settings->stereo ? direction : nullptr, arena);
}

/* Round 2. */
static stemd_status fit_voiced(sd_imm *imm, const sd_context *context, sd_imm_model *model,
                               const float *hz, int *atoms)
{
    const sd_imm_settings *settings = imm->settings;
    const sd_imm_scale *scale = &imm->design.scale;
    for (size_t n = 0; n < model->frames; n++)
        atoms[n] =
            sd_imm_is_playable(hz[n], settings->rate)
                ? (int)fmin(fmax(round(sd_imm_scale_step(scale, hz[n])), 0), scale->count - 1)
                : SD_IMM_SILENT;
    sd_imm_model_follow(model, atoms);
    sd_imm_model_draw_lead(model, settings->start_offset, &imm->random);
    sd_imm_model_draw_backing(model, settings->start_offset, &imm->random);
    if (settings->lead_start_gain)
        sd_imm_model_match_level(model, settings->lead_start_gain);
    return sd_imm_fit(context, model, &settings->round);
}

/* Consonants lie beside sung notes, so the unvoiced atom starts faint there and nowhere else. */
static void seed_consonants(sd_imm_model *model, size_t reach)
{
    const float faint = 1e-3F;
    for (size_t n = 0; n < model->frames; n++) {
        float level = faint * cblas_sasum(model->width, model->pitch_gains + n * model->width, 1);
        for (size_t k = n - SD_MIN(n, reach); k < SD_MIN(n + reach + 1, model->frames); k++)
            model->unvoiced_gains[k] = SD_MAX(model->unvoiced_gains[k], level);
    }
}

/* Round 3. The filters' shapes are frozen, or with a flat source they could model anything. */
static stemd_status fit_unvoiced(sd_imm *imm, const sd_context *context, sd_imm_model *model)
{
    const sd_imm_settings *settings = imm->settings;
    sd_imm_round round = settings->round;
    round.frozen = SD_IMM_FILTER_SHAPES;
    round.iterations = settings->unvoiced_iterations;
    if (settings->unvoiced_hz) {
        seed_consonants(model,
                        (size_t)(settings->consonant_seconds * settings->rate) / imm->stft->hop);
    } else {
        for (size_t n = 0; n < model->frames; n++)
            model->unvoiced_gains[n] = 1;
        sd_imm_model_draw_backing(model, 0, &imm->random);
    }
    return sd_imm_fit(context, model, &round);
}

stemd_status sd_imm_separate(sd_imm *imm, const sd_context *context, const sd_signal *mix,
                             int64_t start, size_t overlap, sd_signal *images, sd_arena *arena)
{
    const sd_imm_settings *settings = imm->settings;
    const sd_stft *stft = imm->stft, *tracked = melody_stft(imm);
    sd_signal *lead = &images[0], *accompaniment = &images[1];
    /* Until the end, the accompaniment's memory holds the wavering part. */
    sd_signal *wavering = accompaniment;
    size_t frames = sd_stft_frames(stft, mix->length);
    float *hz = sd_arena_floats(arena, frames), *energy = sd_arena_floats(arena, frames);
    int *atoms = sd_arena_alloc(arena, frames, sizeof *atoms);
    sd_imm_track track = {
        .start = start, .hop = tracked->hop, .frames = sd_stft_frames(tracked, mix->length)};
    track.hz = sd_arena_floats(arena, track.frames);
    if (arena->failed)
        return sd_out_of_memory(context->error);
    SD_TRY(sd_begin_stage(context, "melody", 0.4));
    if (settings->uses_cues)
        SD_TRY(sd_imm_wavering_part(context, settings->rate, mix, wavering));
    SD_TRY(find_melody(imm, context, mix, wavering, &track));
    for (size_t n = 0; n < frames; n++)
        hz[n] = sd_imm_track_at(&track, start + (int64_t)(n * stft->hop));

    SD_TRY(sd_begin_stage(context, "voiced", 0.35));
    sd_imm_views views = choose_views(imm, mix, wavering, hz, arena);
    sd_imm_model model = sd_imm_model_alloc(&imm->design, frames, views.count, false, arena);
    if (arena->failed)
        return sd_out_of_memory(context->error);
    sd_imm_views_power(&views, stft, &imm->design.bands, imm->design.least, model.power);
    SD_TRY(fit_voiced(imm, context, &model, hz, atoms));
    if (settings->unvoiced_iterations) {
        SD_TRY(sd_begin_stage(context, "unvoiced", 0.2));
        SD_TRY(fit_unvoiced(imm, context, &model));
    }

    SD_TRY(sd_begin_stage(context, "wiener", 0.05));
    SD_TRY(sd_imm_wiener_gains(context, &model, energy));
    sd_imm_views_filter(&views, stft, &imm->design.bands, model.power, lead);
    sd_signal_remainder(context->pool, accompaniment, mix, lead, 1);
    if (settings->silent_share) {
        /* Where the path only followed the band, the fit has left next to nothing in the lead. */
        for (size_t n = 0; n < frames; n++)
            energy[n] = sqrtf(energy[n]);
        sd_imm_track_silence_weak(&track, energy, frames, stft->hop, settings->silent_share);
    }
    /* Two blocks' tracks meet in the middle of their overlap, where both had the most to go on. */
    return sd_imm_melody_extend(&imm->melody, &track, settings->rate, start + (int64_t)overlap / 2,
                                start + (int64_t)mix->length)
               ? STEMD_OK
               : sd_out_of_memory(context->error);
}

stemd_status sd_imm_finish(sd_imm *imm, const sd_context *context, int64_t length,
                           stemd_melody *melody)
{
    int rate = imm->settings->rate;
    /* Silent blocks are never separated, and have a melody all the same. */
    if (!sd_imm_melody_extend(&imm->melody, &(sd_imm_track){.hop = melody_stft(imm)->hop}, rate,
                              length, length))
        return sd_out_of_memory(context->error);
    *melody = imm->melody;
    imm->melody = (stemd_melody){};
    const stemd_melody *given = imm->settings->melody;
    if (!given || !given->count)
        return STEMD_OK;
    double seconds = (double)length / rate, last = given->points[given->count - 1].seconds;
    bool sounds = false;
    for (size_t i = 0; i < melody->count; i++)
        sounds |= sd_imm_is_playable(melody->points[i].hz, rate);
    if (!sounds || last > 2 * seconds + 1)
        sd_warn(sd_warnings(context), "melody_mismatch",
                "the melody runs to %g s and the recording to %g s%s; its rows must be seconds "
                "and Hz",
                last, seconds, sounds ? "" : ", with no pitch in that time, so the lead is silent");
    return STEMD_OK;
}
