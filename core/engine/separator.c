#include "core/engine/separator.h"

#include <string.h>

typedef struct {
    const sd_context *context;
    uint32_t channels;
    sd_survey survey;
} surveying;

static stemd_status add_to_survey(void *state, const sd_signal *part)
{
    surveying *run = state;
    sd_signal own = sd_signal_select(part, run->channels);
    return sd_survey_add(&run->survey, run->context, &own);
}

static stemd_status survey_scene(sd_separator *self, const sd_request *request,
                                 sd_input_buffer *input, sd_arena *arena)
{
    const sd_context *context = input->context;
    sd_scene *scene = &self->scene;
    surveying *run = sd_arena_alloc(arena, 1, sizeof *run);
    if (!run)
        return sd_out_of_memory(context->error);
    run->context = context;
    run->channels = self->channels;
    sd_survey_init(&run->survey, scene->channels, scene->rate, request->wants_tracks, arena);
    if (arena->failed)
        return sd_out_of_memory(context->error);
    SD_TRY(sd_input_read_through(input, run->survey.piece, add_to_survey, run));
    return sd_scene_measure(context, &run->survey, &request->classifier, scene);
}

stemd_status sd_separator_prepare(sd_separator *self, const sd_request *request,
                                  sd_input_buffer *input)
{
    self->scene.channels = __builtin_popcount(self->channels);
    assert(self->scene.channels <= STEMD_MAX_MICROPHONES);
    SD_TRY(sd_input_fill(input));
    self->scene.block = sd_input_block(input);
    size_t longest = input->at_end ? 0 : input->longest;
    sd_arena arena = {};
    stemd_status status = survey_scene(self, request, input, &arena);
    sd_arena_free(&arena);
    SD_TRY(status);
    SD_TRY(sd_plan_make(request, &self->scene, &self->plan, input->context->error));
    return sd_chain_init(&self->chain, &self->plan, input->context, longest);
}

const char *sd_role_name(sd_role role)
{
    static const char *const names[] = {"dead", "mix", "unrelated", "clean", "microphone"};
    return names[role];
}

sd_outcome sd_separator_describe(const sd_separator *self, stemd_result *result)
{
    static const char *const captures[] = {"mono", "studio", "microphones"};
    const sd_scene *scene = &self->scene;
    const sd_plan *plan = &self->plan;
    result->scene =
        (stemd_scene){.content = scene->speech ? "speech" : "music",
                      .sources = scene->sources,
                      .capture = scene->close ? "close_microphones" : captures[scene->capture]};
    for (int c = 0; scene->has_tracks && c < scene->channels; c++)
        result->scene.roles[c] = sd_role_name(scene->tracks.roles[c]);
    result->method = plan->method;
    memcpy(result->reason, plan->reason, sizeof result->reason);
    result->options = plan->used;
    for (int i = 0; i < plan->warnings.count; i++)
        sd_warn(&result->warnings, plan->warnings.items[i].code, "%s",
                plan->warnings.items[i].message);
    return (sd_outcome){.layout = plan->layout,
                        .talkers = plan->talkers,
                        .best_channels = plan->best_channels,
                        .segment_stride = plan->segment_stride,
                        .segment_overlap = plan->segment_overlap};
}
