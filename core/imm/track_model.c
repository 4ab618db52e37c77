#include "core/imm/track.h"
#include "core/imm/views.h"
#include "core/imm/viterbi.h"

#include <stdlib.h>

/* A move under a semitone is free, and each whole one costs a nat, up to nine. */
static bool find_path(const sd_imm_model *model, int *path, sd_arena *arena)
{
    enum { DEAREST_MOVE = 9 };
    int steps = model->design->scale.steps, reach = DEAREST_MOVE * steps;
    float *costs = sd_arena_floats(arena, reach + 1);
    float *scores = sd_arena_floats(arena, model->frames * model->width);
    if (arena->failed)
        return false;
    for (int d = 0; d <= reach; d++)
        costs[d] = floorf((float)d / (float)steps);
    for (size_t i = 0; i < model->frames * model->width; i++)
        scores[i] = logf(model->pitch_gains[i] + 1e-30F);
    return sd_imm_viterbi(scores, model->frames, model->width,
                          &(sd_imm_moves){.costs = costs, .reach = reach, .normalise = true}, path);
}

static int compare_floats(const void *a, const void *b)
{
    return (*(const float *)a > *(const float *)b) - (*(const float *)a < *(const float *)b);
}

/* The energy of the strongest of those weakest frames that together hold a negligible share. */
static float silence_threshold(const float *energy, size_t frames, float *sorted)
{
    const double negligible = 0.000584;
    double total = 0, dropped = 0;
    for (size_t n = 0; n < frames; n++)
        total += sorted[n] = energy[n];
    qsort(sorted, frames, sizeof *sorted, compare_floats);
    float threshold = 0;
    for (size_t n = 0; n < frames && (dropped += sorted[n]) <= negligible * total; n++)
        threshold = sorted[n];
    return threshold;
}

static stemd_status read_melody(const sd_context *context, sd_imm_model *model, float *hz,
                                sd_arena *arena)
{
    const sd_imm_design *design = model->design;
    int *path = sd_arena_alloc(arena, model->frames, sizeof *path);
    float *energy = sd_arena_floats(arena, model->frames);
    if (arena->failed || !find_path(model, path, arena))
        return sd_out_of_memory(context->error);
    for (size_t n = 0; n < model->frames; n++)
        for (int u = 0; u < model->width; u++)
            if (abs(u - path[n]) > design->reach)
                model->pitch_gains[n * model->width + u] = 0;
    SD_TRY(sd_imm_wiener_gains(context, model, energy));
    float threshold = silence_threshold(energy, model->frames, hz);
    for (size_t n = 0; n < model->frames; n++) {
        /* A path pressed against an end of the range follows something outside it. */
        bool silent = energy[n] <= threshold || path[n] == 0 || path[n] == model->width - 1;
        hz[n] = (silent ? -1.0F : 1.0F) * (float)sd_imm_scale_hz(&design->scale, path[n]);
    }
    return STEMD_OK;
}

stemd_status sd_imm_track_by_model(const sd_context *context, const sd_imm_design *design,
                                   const sd_stft *stft, const sd_signal *mix,
                                   const sd_imm_round *round, sd_random *random,
                                   sd_imm_track *track)
{
    sd_arena arena = {};
    sd_imm_model model =
        sd_imm_model_alloc(design, sd_stft_frames(stft, mix->length), 1, true, &arena);
    stemd_status status = arena.failed ? sd_out_of_memory(context->error) : STEMD_OK;
    if (status == STEMD_OK) {
        /* The channels' mean power: their mean signal would cancel a lead in anti-phase. */
        sd_imm_views whole = sd_imm_views_whole(mix);
        sd_imm_views_power(&whole, stft, &design->bands, design->least, model.power);
        sd_imm_model_draw_lead(&model, 0, random);
        sd_imm_model_draw_backing(&model, 0, random);
        status = sd_imm_fit(context, &model, round);
    }
    if (status == STEMD_OK)
        status = read_melody(context, &model, track->hz, &arena);
    sd_arena_free(&arena);
    return status;
}
