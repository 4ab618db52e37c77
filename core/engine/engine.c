/* stemd_separate: surveys the whole recording and makes a plan, then reads overlapping blocks, runs
 * the plan's stages on each, and writes the stems. */
#include "core/engine/best_channel.h"
#include "core/engine/bleed_meter.h"
#include "core/engine/output.h"
#include "core/engine/size.h"
#include "core/engine/turns.h"
#include "core/stages/chain.h"
#include "core/timeline/aligner.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { OVERLAP_SECONDS = 2, READ_SECONDS = 5 };

typedef struct {
    stemd_reader *reader;
    stemd_writer *writer;
    const struct stemd_tags *const *tags;
    stemd_result *result;
    sd_report report;
    sd_context context;
    sd_arena arena;

    sd_request request;
    sd_scene scene;
    sd_plan plan;
    sd_chain chain;

    sd_signal input; /* read but not yet finished with; holds up to `longest` samples */
    size_t longest, overlap;
    int64_t position; /* of input's first sample */
    bool at_end;
    sd_aligner aligner;
    sd_bleed_meter meter;
    sd_turn_log turns;
    sd_best_channels best_channels;
    sd_output output;
} engine;

static stemd_status read_input(engine *run, size_t length)
{
    while (!run->at_end && run->input.length < length) {
        size_t got,
            wanted = SD_MIN(length - run->input.length, (size_t)READ_SECONDS * run->scene.rate);
        sd_signal space = sd_signal_part(&run->input, run->input.length, wanted);
        SD_TRY(sd_begin_stage(&run->context, "decode", 0));
        SD_TRY(run->reader->read(run->reader->state, space.channel, wanted, &got,
                                 &run->result->warnings, run->context.error));
        run->input.length += got;
        run->at_end = got < wanted;
    }
    return STEMD_OK;
}

/* Blocks before the last are shorter than the buffer, so that the last is never a scrap. */
static size_t usual_block(const engine *run)
{
    return run->longest * 3 / 4;
}

static void drop_input(engine *run, size_t count)
{
    run->input.length -= count;
    for (int c = 0; c < run->input.channels; c++)
        memmove(run->input.channel[c], run->input.channel[c] + count,
                run->input.length * sizeof(float));
}

static stemd_status fill_input(engine *run)
{
    SD_TRY(read_input(run, run->longest));
    return run->input.length
               ? STEMD_OK
               : stemd_fail(run->context.error, STEMD_ERR_INPUT, "the recording holds no audio");
}

static stemd_status survey_scene(engine *run, sd_arena *arena)
{
    const sd_request *request = &run->request;
    sd_survey *survey = sd_arena_alloc(arena, 1, sizeof *survey);
    if (survey)
        sd_survey_init(survey, run->scene.channels, run->scene.rate, request->wants_tracks, arena);
    if (!survey || arena->failed)
        return sd_out_of_memory(run->context.error);
    SD_TRY(fill_input(run));
    run->scene.block = run->at_end ? run->input.length : usual_block(run);
    bool holds_all = run->at_end;
    for (;;) {
        sd_signal part = run->input;
        part.length -= run->at_end ? 0 : part.length % survey->piece;
        SD_TRY(sd_begin_stage(&run->context, "scene", 0));
        SD_TRY(sd_survey_add(survey, &run->context, &part));
        if (run->at_end)
            break;
        drop_input(run, part.length);
        SD_TRY(read_input(run, run->longest));
    }
    SD_TRY(sd_scene_measure(&run->context, survey, &request->classifier, &run->scene));
    if (holds_all && run->reader != &run->aligner.reader)
        return STEMD_OK;
    run->input.length = run->at_end = 0;
    return run->reader->rewind(run->reader->state, run->context.error);
}

static stemd_scene describe(const sd_scene *scene)
{
    static const char *const captures[] = {"mono", "studio", "microphones"};
    static const char *const roles[] = {"dead", "mix", "unrelated", "clean", "microphone"};
    stemd_scene found = {.content = scene->speech ? "speech" : "music",
                         .sources = scene->sources,
                         .capture = scene->close ? "close_microphones" : captures[scene->capture]};
    for (int c = 0; scene->has_tracks && c < scene->channels; c++)
        found.roles[c] = roles[scene->tracks.roles[c]];
    return found;
}

static stemd_status make_plan(engine *run)
{
    const sd_context *context = &run->context;
    const sd_plan *plan = &run->plan;
    const sd_scene *scene = &run->scene;
    stemd_result *result = run->result;
    sd_arena arena = {0};
    stemd_status status = survey_scene(run, &arena);
    sd_arena_free(&arena);
    SD_TRY(status);
    SD_TRY(sd_plan_make(&run->request, scene, &run->plan, context->error));
    result->scene = describe(scene);
    result->method = plan->method;
    memcpy(result->reason, plan->reason, sizeof result->reason);
    result->options = plan->used;
    result->layout = plan->layout;
    for (int i = 0; i < plan->warnings.count; i++)
        sd_warn(&result->warnings, plan->warnings.items[i].code, "%s",
                plan->warnings.items[i].message);

    for (stemd_stem *stem = result->layout.stems;
         run->tags && stem < result->layout.stems + result->layout.count; stem++)
        stem->tags = run->tags[stem->microphone + 1];
    SD_TRY(sd_chain_init(&run->chain, plan, context,
                         scene->block == usual_block(run) ? run->longest : 0));
    return sd_output_begin(&run->output, context, run->writer, &result->layout, run->overlap,
                           &run->arena);
}

static stemd_status separate_block(engine *run, const sd_signal *fresh, sd_arena *arena)
{
    const sd_context *context = &run->context;
    sd_block block = {.fresh = *fresh,
                      .start = run->position,
                      .overlap = run->position ? run->overlap : 0,
                      .last = run->at_end,
                      .arena = arena};
    sd_signal stems[STEMD_MAX_STEMS];
    SD_TRY(sd_chain_run(&run->chain, &block, stems));
    const stemd_layout *layout = &run->plan.layout;
    if (layout->stems->microphone >= 0)
        sd_bleed_meter_add(&run->meter, fresh, stems, layout);
    if (run->plan.talkers)
        SD_TRY(sd_turn_log_add(&run->turns, &run->plan, &block, stems, context->error));
    if (run->plan.best_channels)
        sd_keep_best_channels(&run->best_channels, context->pool, fresh, stems, layout->count);
    return sd_output_write(&run->output, context, stems, block.last);
}

/* The share of the whole job that the next `step` samples are. */
static double share_of_job(const engine *run, size_t step)
{
    const double blocks_if_unknown = 4;
    double left =
        fmax((double)(run->reader->expected_frames - run->position),
             (run->reader->expected_frames ? 1 : blocks_if_unknown) * (double)run->longest);
    /* Lossy stems are encoded after the last block, which takes about as long again. */
    const char *format = stemd_options_text(run->request.options, STEMD_OPT_FORMAT);
    double end = sd_list_find("mp3,opus", format) >= 0 ? 0.5 : 0.97;
    return (end - run->report.block_start - run->report.block_share) *
           (run->at_end ? 1 : (double)step / left);
}

static stemd_status separate_next_block(engine *run)
{
    sd_signal fresh = run->input;
    if (!run->at_end)
        fresh.length = usual_block(run);
    size_t step = fresh.length - (run->at_end ? 0 : run->overlap);
    sd_begin_span(&run->context, share_of_job(run, step));

    sd_arena arena = {0};
    stemd_status status = separate_block(run, &fresh, &arena);
    sd_arena_free(&arena);

    run->position += (int64_t)step;
    drop_input(run, step);
    sd_next_block(&run->context);
    return status;
}

static stemd_status finish(engine *run, stemd_writer *writer)
{
    enum { STEPS = 1000 };
    const sd_context *context = &run->context;
    stemd_result *result = run->result;
    if (run->chain.doubt > 0)
        sd_warn(
            &result->warnings, "poor_separation",
            "each stem seems to hold much of the others; usual causes are a wrong number of "
            "sources, sources in one direction, and microphones far from them in an echoing room");
    result->channels = run->scene.channels;
    result->frames = run->position;
    for (int k = 0; k < result->layout.count; k++)
        result->layout.stems[k].frames = run->position;
    if (run->reader == &run->aligner.reader)
        SD_TRY(sd_aligner_flush(&run->aligner, &result->frames, context->error));
    for (int k = 0; k < result->layout.count && result->layout.stems->microphone >= 0; k++)
        result->layout.stems[k].bleed_removed_db = sd_bleed_removed(&run->meter, k);
    if (run->plan.talkers)
        SD_TRY(sd_find_turns(&run->turns, &run->plan, &result->turns, context->error));
    if (run->chain.imm.settings)
        SD_TRY(sd_imm_finish(&run->chain.imm, context, result->frames, &result->melody));
    sd_begin_span(context, 1 - run->report.block_start - run->report.block_share);
    SD_TRY(sd_begin_stage(context, "encode", 1));
    for (double fraction = 0; writer->encode && fraction < 1;) {
        SD_TRY(sd_progress(context, (size_t)(fraction * STEPS), STEPS));
        SD_TRY(writer->encode(writer->state, sd_pool_threads(context->pool), &fraction,
                              context->error));
    }
    SD_TRY(writer->finish(writer->state, &result->gain, &result->warnings, context->error));
    for (int k = 0; k < result->layout.count; k++) {
        result->layout.stems[k].level_db = sd_output_level_db(&run->output, k, result->gain);
        result->layout.stems[k].tags = NULL; /* the result outlives the reader */
    }
    /* Too late to cancel: the stems are whole. */
    run->report.fraction = 1;
    sd_progress(context, 1, 1);
    return STEMD_OK;
}

static stemd_status run_job(engine *run, const stemd_options *options)
{
    const sd_scene *scene = &run->scene;
    stemd_error *error = run->context.error;
    if (scene->channels < 1 || scene->channels > STEMD_MAX_CHANNELS ||
        scene->rate < STEMD_MIN_RATE || scene->rate > STEMD_MAX_RATE)
        return stemd_fail(
            error, STEMD_ERR_LIMIT, "stemd takes 1 to %d channels at %d to %d Hz, not %d at %d Hz",
            STEMD_MAX_CHANNELS, STEMD_MIN_RATE, STEMD_MAX_RATE, scene->channels, scene->rate);
    SD_TRY(
        sd_request_open(&run->request, options, run->report.runtime, scene->separate_files, error));
    run->context.pool = sd_pool_create(run->report.runtime->threads);
    run->longest = sd_longest_block(scene->rate, scene->channels);
    run->overlap = (size_t)OVERLAP_SECONDS * scene->rate;
    run->input = sd_signal_buffer(&run->arena, scene->channels, run->longest);
    run->input.length = 0;
    if (!run->context.pool || run->arena.failed)
        return sd_out_of_memory(error);

    stemd_writer *writer = run->writer;
    bool compares =
        scene->separate_files && strcmp(stemd_options_text(options, STEMD_OPT_ALIGN), "none") != 0;
    if (scene->separate_files || !run->reader->rewind)
        SD_TRY(sd_aligner_start(&run->aligner, &run->context, compares, &run->reader, &run->writer,
                                &run->arena));
    SD_TRY(make_plan(run));
    do {
        SD_TRY(fill_input(run));
        SD_TRY(separate_next_block(run));
    } while (!run->at_end);
    return finish(run, writer);
}

stemd_status stemd_separate(stemd_reader *reader, stemd_writer *writer,
                            const stemd_options *options, const stemd_runtime *runtime,
                            stemd_result **result, stemd_error *error)
{
    *result = calloc(1, sizeof **result);
    if (!*result)
        return sd_out_of_memory(error);
    engine run = {.reader = reader,
                  .writer = writer,
                  .tags = reader->tags,
                  .result = *result,
                  .report = {.runtime = runtime, .result = *result},
                  .context = {.error = error, .report = &run.report},
                  .scene = {.rate = reader->rate,
                            .channels = reader->channels,
                            .channel_mask = reader->channel_mask,
                            .separate_files = reader->one_file_per_channel}};
    stemd_status status = run_job(&run, options);
    sd_chain_free(&run.chain);
    free(run.turns.levels);
    sd_aligner_free(&run.aligner);
    sd_request_free(&run.request);
    sd_pool_destroy(run.context.pool);
    sd_arena_free(&run.arena);
    if (status) {
        stemd_result_destroy(*result);
        *result = NULL;
    }
    return status;
}

void stemd_result_destroy(stemd_result *result)
{
    if (!result)
        return;
    free(result->costs);
    free(result->melody.points);
    free(result->turns.items);
    free(result);
}
