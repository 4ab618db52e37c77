#include "core/engine/many_tracks.h"

#include "core/plan/planner.h"
#include "core/stages/far_bleed.h"

#include <stdio.h>
#include <string.h>

/* Of a block's time, roughly. */
static const double FAR_BLEED_SHARE = 0.2;

static stemd_status add_to_meter(void *meter, const sd_signal *part)
{
    sd_affinity_meter_add(meter, part);
    return STEMD_OK;
}

static stemd_status measure_affinity(sd_affinity *affinity, const sd_scene *format,
                                     sd_input_buffer *input)
{
    sd_affinity_meter meter;
    stemd_status status = sd_affinity_meter_init(&meter, format->channels, format->rate)
                              ? sd_input_read_through(input, meter.stft->size, add_to_meter, &meter)
                              : sd_out_of_memory(input->context->error);
    if (!status)
        sd_affinity_meter_read(&meter, affinity);
    sd_affinity_meter_free(&meter);
    return status;
}

/* A track's place among the group's members. */
static int place_in(const sd_group *group, int track)
{
    return __builtin_popcount(group->members & ((1U << track) - 1));
}

stemd_status sd_many_tracks_prepare(sd_many_tracks *self, const sd_request *request,
                                    const sd_scene *format, sd_input_buffer *input)
{
    self->context = input->context;
    self->request = *request;
    self->request.bypassed = 0;
    self->request.is_for_groups = true;
    self->bypassed = request->bypassed;
    SD_TRY(sd_check_bypass(request, format->channels, self->context->error));
    SD_TRY(measure_affinity(&self->affinity, format, input));
    SD_TRY(sd_plan_groups(&self->affinity, &self->grouping, self->context->error));
    for (int g = 0; g < self->grouping.count; g++) {
        const sd_group *group = &self->grouping.groups[g];
        sd_separator *separator = &self->separators[g];
        separator->channels = group->members;
        separator->scene = (sd_scene){.rate = format->rate, .separate_files = true};
        SD_TRY(sd_separator_prepare(separator, &self->request, input));
        for (int k = 0; k < format->channels; k++)
            if (group->owned >> k & 1)
                self->grouping.roles[k] = separator->scene.tracks.roles[place_in(group, k)];
    }
    return STEMD_OK;
}

void sd_many_tracks_free(sd_many_tracks *self)
{
    for (int g = 0; g < self->grouping.count; g++)
        sd_chain_free(&self->separators[g].chain);
}

/* A bit for each track whose role is from `least` to `most`. */
static uint32_t tracks_with(const sd_many_tracks *self, sd_role least, sd_role most)
{
    uint32_t tracks = 0;
    for (int k = 0; k < self->affinity.tracks; k++)
        tracks |= (uint32_t)(self->grouping.roles[k] >= least && self->grouping.roles[k] <= most)
                  << k;
    return tracks;
}

sd_outcome sd_many_tracks_describe(const sd_many_tracks *self, int rate, stemd_result *result)
{
    int groups = self->grouping.count, speech = 0, close = 0;
    for (const sd_separator *one = self->separators; one < self->separators + groups; one++) {
        speech += one->scene.speech;
        close += one->scene.close;
    }
    uint32_t sources = tracks_with(self, SD_ROLE_UNRELATED, SD_ROLE_MICROPHONE);
    result->scene =
        (stemd_scene){.content = 2 * speech > groups ? "speech" : "music",
                      .sources = __builtin_popcount(sources),
                      .capture = 2 * close >= groups ? "close_microphones" : "microphones"};
    result->options = *self->request.options;
    result->method = stemd_method_describe(sd_method_asked(&result->options))->name;
    snprintf(result->reason, sizeof result->reason,
             "There are %d tracks, so each is rid of its bleed beside those that it has most in "
             "common with.",
             self->affinity.tracks);
    sd_warn_of_mixes(&result->warnings, tracks_with(self, SD_ROLE_MIX, SD_ROLE_MIX));

    sd_outcome outcome = {.layout = {.rate = rate, .count = self->affinity.tracks},
                          .talkers = 2 * speech > groups ? sources : 0};
    for (int k = 0; k < outcome.layout.count; k++) {
        stemd_stem *stem = &outcome.layout.stems[k];
        *stem = (stemd_stem){.channels = 1, .microphone = k, .rate = rate};
        sd_name_source(stem, k);
        result->scene.roles[k] = sd_role_name(self->grouping.roles[k]);
    }
    return outcome;
}

/* Overwrites the tracks that the group owns. Its own memory is in `arena`. */
static stemd_status run_group(sd_many_tracks *self, int index, sd_block *whole,
                              const sd_signal *tracks, sd_arena *arena)
{
    const sd_group *group = &self->grouping.groups[index];
    sd_block block = *whole;
    block.fresh = sd_signal_select(&whole->fresh, group->members);
    block.arena = arena;
    block.no_talk = nullptr;
    sd_signal stems[STEMD_MAX_IMAGES];
    SD_TRY(sd_chain_run(&self->separators[index].chain, &block, stems));
    for (int k = 0; k < tracks->channels; k++)
        if ((group->owned & ~self->bypassed) >> k & 1)
            memcpy(tracks->channel[k], stems[place_in(group, k)].channel[0],
                   tracks->length * sizeof(float));
    if (whole->no_talk || !block.no_talk)
        return STEMD_OK;
    size_t moments = tracks->length / sd_moment_length(self->separators[index].scene.rate);
    bool *no_talk = sd_arena_alloc(whole->arena, moments + 1, sizeof *no_talk);
    if (!no_talk)
        return sd_out_of_memory(self->context->error);
    whole->no_talk = memcpy(no_talk, block.no_talk, moments * sizeof *no_talk);
    return STEMD_OK;
}

static stemd_status cancel_far_bleed(const sd_many_tracks *self, int index, const sd_signal *tracks)
{
    const sd_group *group = &self->grouping.groups[index];
    const sd_plan *plan = &self->separators[index].plan;
    if (!plan->canceller.references) /* as for a recording too short to learn from */
        return STEMD_OK;
    SD_TRY(sd_begin_stage(self->context, "far_bleed", 1.0 / self->grouping.count));
    sd_far_bleed settings = {.canceller = plan->canceller,
                             .rate = plan->layout.rate,
                             .peaks = self->affinity.peaks,
                             .targets = group->owned & ~self->bypassed &
                                        tracks_with(self, SD_ROLE_MICROPHONE, SD_ROLE_MICROPHONE),
                             .sources = ~group->members & ~self->bypassed &
                                        tracks_with(self, SD_ROLE_CLEAN, SD_ROLE_MICROPHONE)};
    return sd_cancel_far_bleed(self->context, &settings, tracks);
}

stemd_status sd_many_tracks_run(sd_many_tracks *self, sd_block *block, double share,
                                sd_signal *stems)
{
    const sd_context *context = self->context;
    int groups = self->grouping.count;
    sd_signal tracks = sd_signal_buffer(block->arena, block->fresh.channels, block->fresh.length);
    if (block->arena->failed)
        return sd_out_of_memory(context->error);
    sd_signal_blend(context->pool, &tracks, 0, &block->fresh, 1);
    for (int g = 0; g < groups; g++) {
        sd_begin_span(context, share * (1 - FAR_BLEED_SHARE) / groups);
        sd_arena arena = {};
        stemd_status status = run_group(self, g, block, &tracks, &arena);
        sd_arena_free(&arena);
        SD_TRY(status);
    }
    sd_begin_span(context, share * (groups ? FAR_BLEED_SHARE : 1));
    for (int g = 0; g < groups; g++)
        SD_TRY(cancel_far_bleed(self, g, &tracks));
    for (int k = 0; k < tracks.channels; k++)
        stems[k] = sd_signal_channel(&tracks, k);
    return sd_begin_stage(context, "encode", 0);
}
