/* stemd_separate: surveys the whole recording and makes a plan, then reads overlapping blocks, runs
 * the plan's stages on each, and writes the stems. */
#include "core/engine/best_channel.h"
#include "core/engine/bleed_meter.h"
#include "core/engine/levels.h"
#include "core/engine/many_tracks.h"
#include "core/engine/naming.h"
#include "core/engine/output.h"
#include "core/engine/size.h"
#include "core/engine/turns.h"
#include "core/timeline/aligner.h"

#include <math.h>
#include <stdlib.h>

enum { OVERLAP_SECONDS = 2 };

typedef struct {
    const stemd_reader *source; /* the caller's, where `input` may read through the aligner */
    stemd_writer *writer;
    stemd_result *result;
    sd_report report;
    sd_context context;
    sd_arena arena;

    stemd_options options;
    sd_request request;
    sd_separator separator;
    sd_many_tracks *many; /* if set, it works in the separator's place */
    sd_outcome outcome;

    sd_input_buffer input;
    size_t overlap;
    int64_t position; /* of the first sample that `input` holds */
    sd_aligner aligner;
    sd_bleed_meter meter;
    sd_turn_log turns;
    sd_best_channels best_channels;
    sd_output output;
    sd_level_meter levels;
} engine;

static stemd_status make_plan(engine *run)
{
    const stemd_reader *source = run->source;
    stemd_result *result = run->result;
    sd_scene format = {.rate = source->rate,
                       .channels = source->channels,
                       .channel_mask = source->channel_mask,
                       .separate_files = source->one_file_per_channel};
    if (run->many) {
        SD_TRY(sd_many_tracks_prepare(run->many, &run->request, &format, &run->input));
        run->outcome = sd_many_tracks_describe(run->many, format.rate, result);
    } else {
        run->separator.channels = sd_all_of(format.channels);
        run->separator.scene = format;
        SD_TRY(sd_separator_prepare(&run->separator, &run->request, &run->input));
        run->outcome = sd_separator_describe(&run->separator, result);
    }
    if (run->outcome.segment_stride) {
        run->overlap = run->outcome.segment_overlap;
        run->input.block -= (run->input.block - run->overlap) % run->outcome.segment_stride;
    }
    stemd_layout *layout = &result->layout;
    *layout = run->outcome.layout;
    for (int k = 0; source->tags && k < layout->count; k++)
        layout->stems[k].tags = source->tags[layout->stems[k].microphone + 1];
    if (sd_option_is(&run->options, STEMD_OPT_NAMING, "input"))
        sd_name_after_inputs(layout, source);
    return sd_output_begin(&run->output, &run->context, run->writer, layout, run->overlap,
                           &run->arena);
}

static stemd_status separate_block(engine *run, sd_block *block, double share)
{
    const sd_context *context = &run->context;
    const sd_outcome *outcome = &run->outcome;
    sd_signal stems[STEMD_MAX_STEMS];
    sd_begin_span(context, run->many ? 0 : share);
    SD_TRY(run->many ? sd_many_tracks_run(run->many, block, share, stems)
                     : sd_chain_run(&run->separator.chain, block, stems));
    if (outcome->layout.stems->microphone >= 0)
        sd_bleed_meter_add(&run->meter, &block->fresh, stems, &outcome->layout);
    if (outcome->talkers)
        SD_TRY(sd_turn_log_add(&run->turns, outcome, block, stems, context->error));
    if (outcome->best_channels)
        sd_keep_best_channels(&run->best_channels, context->pool, &block->fresh, stems,
                              outcome->layout.count);
    return sd_output_write(&run->output, context, stems, block->last);
}

/* The share of the whole job that the next `step` samples are. */
static double share_of_job(const engine *run, size_t step)
{
    const double blocks_if_unknown = 4;
    int64_t expected = run->input.reader->expected_frames;
    double left = fmax((double)(expected - run->position),
                       (expected ? 1 : blocks_if_unknown) * (double)run->input.longest);
    /* Lossy stems are encoded after the last block, which takes about as long again. */
    const char *format = stemd_options_text(run->request.options, STEMD_OPT_FORMAT);
    double end = sd_list_find("mp3,opus", format) >= 0 ? 0.5 : 0.97;
    return (end - run->report.block_start - run->report.block_share) *
           (run->input.at_end ? 1 : (double)step / left);
}

static stemd_status separate_next_block(engine *run)
{
    SD_TRY(sd_input_fill(&run->input));
    sd_arena arena = {};
    sd_block block = {.fresh = sd_signal_part(&run->input.held, 0, sd_input_block(&run->input)),
                      .start = run->position,
                      .overlap = run->position ? run->overlap : 0,
                      .last = run->input.at_end,
                      .arena = &arena};
    size_t step = block.fresh.length - (block.last ? 0 : run->overlap);
    stemd_status status = separate_block(run, &block, share_of_job(run, step));
    sd_arena_free(&arena);

    run->position += (int64_t)step;
    sd_input_drop(&run->input, step);
    sd_next_block(&run->context);
    return status;
}

static stemd_status finish(engine *run, stemd_writer *writer)
{
    enum { STEPS = 1000 };
    const sd_context *context = &run->context;
    stemd_result *result = run->result;
    if (run->separator.chain.doubt > 0)
        sd_warn(
            &result->warnings, "poor_separation",
            "each stem seems to hold much of the others; usual causes are a wrong number of "
            "sources, sources in one direction, and microphones far from them in an echoing room");
    result->channels = run->source->channels;
    result->frames = run->position;
    if (run->input.reader == &run->aligner.reader)
        SD_TRY(sd_aligner_flush(&run->aligner, &result->frames, context->error));
    for (int k = 0; k < result->layout.count && result->layout.stems->microphone >= 0; k++)
        result->layout.stems[k].bleed_removed_db = sd_bleed_removed(&run->meter, k);
    if (run->outcome.talkers)
        SD_TRY(sd_find_turns(&run->turns, &run->outcome, &result->turns, context->error));
    if (run->separator.chain.imm.settings)
        SD_TRY(sd_imm_finish(&run->separator.chain.imm, context, result->frames, &result->melody));
    sd_begin_span(context, 1 - run->report.block_start - run->report.block_share);
    SD_TRY(sd_begin_stage(context, "encode", 1));
    for (double fraction = 0; writer->encode && fraction < 1;) {
        SD_TRY(sd_progress(context, (size_t)(fraction * STEPS), STEPS));
        SD_TRY(writer->encode(writer->state, sd_pool_threads(context->pool), &fraction,
                              context->error));
    }
    SD_TRY(writer->finish(writer->state, &result->gain, &result->warnings, context->error));
    sd_level_meter_finish(&run->levels, result->gain);
    for (int k = 0; k < result->layout.count; k++)
        result->layout.stems[k].tags = nullptr; /* the result outlives the reader */
    /* Too late to cancel: the stems are whole. */
    run->report.fraction = 1;
    sd_progress(context, 1, 1);
    return STEMD_OK;
}

static stemd_status open_request(engine *run, const stemd_options *asked)
{
    const stemd_reader *source = run->source;
    const stemd_runtime *runtime = run->report.runtime;
    stemd_error *error = run->context.error;
    if (source->channels < 1 || source->channels > STEMD_MAX_CHANNELS ||
        source->rate < STEMD_MIN_RATE || source->rate > STEMD_MAX_RATE)
        return stemd_fail(
            error, STEMD_ERR_LIMIT, "stemd takes 1 to %d channels at %d to %d Hz, not %d at %d Hz",
            STEMD_MAX_CHANNELS, STEMD_MIN_RATE, STEMD_MAX_RATE, source->channels, source->rate);
    run->options = *asked;
    if (source->channels > STEMD_MAX_MICROPHONES) {
        SD_TRY(stemd_options_check(asked, runtime, error));
        SD_TRY(sd_options_for_groups(asked, source->channels, &run->options, error));
        run->many = sd_arena_alloc(&run->arena, 1, sizeof *run->many);
    }
    return sd_request_open(&run->request, &run->options, runtime,
                           source->one_file_per_channel || run->many, error);
}

static stemd_status run_job(engine *run, stemd_writer *writer, const stemd_options *options)
{
    const stemd_reader *source = run->source;
    sd_input_buffer *input = &run->input;
    SD_TRY(open_request(run, options));
    run->context.pool = sd_pool_create(run->report.runtime->threads);
    run->overlap = (size_t)OVERLAP_SECONDS * source->rate;
    input->longest = sd_longest_block(source->rate, source->channels);
    input->block = input->longest * 3 / 4;
    input->held = sd_signal_buffer(&run->arena, source->channels, input->longest);
    input->held.length = 0;
    if (!run->context.pool || run->arena.failed)
        return sd_out_of_memory(run->context.error);

    run->writer = sd_level_meter_start(&run->levels, writer);
    input->must_reread = source->one_file_per_channel || !source->rewind;
    sd_alignment alignment = {.compares = source->one_file_per_channel &&
                                          !sd_option_is(options, STEMD_OPT_ALIGN, "none"),
                              .keeps_stereo = !sd_option_is(options, STEMD_OPT_OUTPUT, "mono")};
    if (input->must_reread)
        SD_TRY(sd_aligner_start(&run->aligner, &run->context, alignment, &input->reader,
                                &run->writer, &run->arena));
    SD_TRY(make_plan(run));
    do
        SD_TRY(separate_next_block(run));
    while (!input->at_end);
    return finish(run, writer);
}

static void free_engine(engine *run)
{
    sd_chain_free(&run->separator.chain);
    if (run->many)
        sd_many_tracks_free(run->many);
    free(run->turns.levels);
    sd_aligner_free(&run->aligner);
    sd_request_free(&run->request);
    sd_pool_destroy(run->context.pool);
    sd_arena_free(&run->arena);
    free(run);
}

stemd_status stemd_separate(stemd_reader *reader, stemd_writer *writer,
                            const stemd_options *options, const stemd_runtime *runtime,
                            stemd_result **result, stemd_error *error)
{
    engine *run = calloc(1, sizeof *run);
    *result = run ? calloc(1, sizeof **result) : nullptr;
    if (!*result) {
        free(run);
        return sd_out_of_memory(error);
    }
    run->source = reader;
    run->result = *result;
    run->report = (sd_report){.runtime = runtime, .result = *result};
    run->context = (sd_context){.error = error, .report = &run->report};
    run->input = (sd_input_buffer){.reader = reader, .context = &run->context};
    stemd_status status = run_job(run, writer, options);
    free_engine(run);
    if (status) {
        stemd_result_destroy(*result);
        *result = nullptr;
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
