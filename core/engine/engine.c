/* stemd_separate: reads overlapping blocks, runs the method on each, and writes the stems. */
#include "core/engine/aligner.h"
#include "core/engine/faults.h"
#include "core/engine/identity.h"
#include "core/engine/output.h"
#include "core/engine/size.h"
#include "core/methods/method.h"
#include "core/nn/model.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { LOW_FREQUENCY_SPEAKER = 0x8 }; /* only a surround mix has this in its channel mask */

typedef struct {
    sd_job job;
    stemd_reader *reader;
    const sd_method *method;
    void *method_state;
    bool started, heard_sound;
    sd_signal input; /* read but not yet finished with; holds up to `longest` samples */
    size_t longest, overlap;
    int64_t position; /* of input's first sample */
    bool at_end;
    sd_aligner aligner;
    sd_output output;
    sd_memory memory;
} engine;

static stemd_status fill_input(engine *run)
{
    sd_job *job = &run->job;
    while (!run->at_end && run->input.length < run->longest) {
        size_t wanted = SD_MIN(run->longest - run->input.length, (size_t)5 * job->rate), got;
        sd_signal space = sd_signal_part(&run->input, run->input.length, wanted);
        SD_TRY(sd_job_progress(job, "decode", 0));
        SD_TRY(run->reader->read(run->reader->state, space.channel, wanted, &got,
                                 &job->result->warnings, job->error));
        run->input.length += got;
        run->at_end = got < wanted;
    }
    return run->input.length
               ? STEMD_OK
               : stemd_fail(job->error, STEMD_ERR_INPUT, "the recording holds no audio");
}

/* Returns false for a silent block. */
static bool prepare_block(const engine *run, const sd_signal *fresh, sd_block *block)
{
    sd_pool *pool = run->job.pool;
    sd_signal recalled = sd_signal_part(&block->mix, 0, block->recalled),
              heard = sd_signal_part(&block->mix, block->recalled, fresh->length);
    if (block->recalled)
        sd_memory_recall(&run->memory, pool, &recalled);
    double power = sd_signal_power(pool, fresh);
    bool audible = power * fresh->channels >= 1e-30;
    double energy =
        power * (double)heard.length + sd_signal_power(pool, &recalled) * (double)recalled.length;
    block->scale = audible ? sqrt((double)block->mix.length / energy) : 1;
    sd_signal_blend(pool, &recalled, 0, &recalled, (float)block->scale);
    sd_signal_blend(pool, &heard, 0, fresh, (float)block->scale);
    return audible;
}

static stemd_status start_method(engine *run, const sd_block *first, bool audible, bool last)
{
    sd_job *job = &run->job;
    job->result->method = run->method->info.name;
    run->started = true;
    if (!sd_survey_take(job->pool, &first->mix, job->rate, &job->survey))
        return sd_out_of_memory(job->error);
    SD_TRY(run->method->start(job, first, &run->method_state));
    if (audible)
        sd_warn_of_faults(job, &first->mix);
    if (job->unnamed)
        sd_job_number(job, STEMD_OPT_SOURCES, job->stem_count);
    if (job->learns_room && !last)
        sd_memory_init(&run->memory, job->stem_count, job->channels,
                       run->longest / SD_MAX(10, 3 * job->stem_count), &job->arena);
    SD_TRY(sd_output_begin(&run->output, job, run->output.writer, run->reader->channel_mask,
                           run->overlap));
    return sd_output_silence(&run->output, job, first->start);
}

static stemd_status silent_images(const sd_job *job, const sd_block *block, sd_signal *images)
{
    SD_TRY(sd_job_images(job, &block->mix, images, block->arena));
    for (int k = 0; k < job->stem_count; k++)
        sd_signal_blend(job->pool, &images[k], 0, &block->mix, 0);
    return STEMD_OK;
}

static stemd_status separate_block(engine *run, const sd_signal *fresh, bool last, sd_arena *arena)
{
    sd_job *job = &run->job;
    size_t recalled = run->heard_sound ? run->memory.stems * run->memory.excerpt : 0;
    sd_block block = {.mix = sd_signal_buffer(arena, job->channels, recalled + fresh->length),
                      .start = run->position,
                      .overlap = run->started ? run->overlap : 0,
                      .recalled = recalled,
                      .arena = arena};
    if (arena->failed)
        return sd_out_of_memory(job->error);
    bool audible = prepare_block(run, fresh, &block);
    /* Methods choose their settings from the first block, so that must not be leading silence. */
    if (!run->started && !audible && !last)
        return STEMD_OK;
    if (!run->started)
        SD_TRY(start_method(run, &block, audible, last));

    if (sd_stems_own_microphones(job)) {
        sd_signal heard = sd_signal_part(&block.mix, recalled, fresh->length);
        sd_keep_common_span(&heard, job->rate);
    }
    sd_signal images[STEMD_MAX_STEMS];
    int count = job->stem_count + job->leaves_a_rest;
    SD_TRY(audible ? run->method->separate(job, run->method_state, &block, images)
                   : silent_images(job, &block, images));
    SD_TRY(sd_job_progress(job, "encode", 0.97));
    if (audible && job->unnamed)
        sd_order_stems(job->pool, recalled ? &run->memory : NULL, images, job->stem_count);
    for (int k = 0; k < count; k++)
        images[k] = sd_signal_part(&images[k], recalled, fresh->length);
    SD_TRY(sd_output_complete(job, fresh, block.scale, images));
    if (audible && !last)
        sd_memory_update(&run->memory, job->pool, images);
    run->heard_sound |= audible;
    return sd_output_write(&run->output, images, last, job);
}

/* Blocks before the last are shorter than the buffer, so that the last is never a scrap. */
static stemd_status separate_next_block(engine *run)
{
    sd_job *job = &run->job;
    sd_signal fresh = run->input;
    if (!run->at_end)
        fresh.length = run->longest * 3 / 4;
    size_t step = fresh.length - (run->at_end ? 0 : run->overlap);
    double left = run->at_end
                      ? (double)step
                      : fmax((double)(run->reader->expected_frames - run->position),
                             (run->reader->expected_frames ? 1.0 : 4.0) * (double)run->longest);
    /* Lossy stems are encoded after the last block, which takes about as long again. */
    bool lossy = sd_list_find("mp3,opus", stemd_options_text(job->options, STEMD_OPT_FORMAT)) >= 0;
    job->block_share = ((lossy ? 0.5 : 1) - job->block_start) * (double)step / left;

    sd_arena arena = {0};
    stemd_status status = separate_block(run, &fresh, run->at_end, &arena);
    sd_arena_free(&arena);

    run->position += (int64_t)step;
    run->input.length -= step;
    for (int c = 0; c < job->channels; c++)
        memmove(run->input.channel[c], run->input.channel[c] + step,
                run->input.length * sizeof(float));
    job->block_start += job->block_share;
    job->block++;
    job->phase = job->iteration = job->phase_has_costs = 0;
    return status;
}

static stemd_status run_job(engine *run)
{
    sd_job *job = &run->job;
    stemd_result *result = job->result;
    if (job->channels < 1 || job->channels > STEMD_MAX_CHANNELS || job->rate < STEMD_MIN_RATE ||
        job->rate > STEMD_MAX_RATE)
        return stemd_fail(job->error, STEMD_ERR_LIMIT,
                          "stemd takes 1 to %d channels at %d to %d Hz, not %d at %d Hz",
                          STEMD_MAX_CHANNELS, STEMD_MIN_RATE, STEMD_MAX_RATE, job->channels,
                          job->rate);
    SD_TRY(stemd_options_check(job->options, job->runtime, job->error));
    run->method = sd_method_find(sd_job_text(job, STEMD_OPT_METHOD, "auto"));
    job->paper = strcmp(sd_job_text(job, STEMD_OPT_PRESET, "best"), "paper") == 0;
    sd_job_text(job, STEMD_OPT_FORMAT, "wav");
    job->pool = sd_pool_create(job->runtime->threads);
    run->longest = sd_longest_block(job->rate, job->channels);
    run->overlap = (size_t)2 * job->rate;
    run->input = sd_signal_buffer(&job->arena, job->channels, run->longest);
    run->input.length = 0;
    if (!job->pool || job->arena.failed)
        return sd_out_of_memory(job->error);

    stemd_writer *writer = run->output.writer;
    if (job->one_file_per_channel)
        SD_TRY(
            sd_aligner_start(&run->aligner, job, run->longest, &run->reader, &run->output.writer));

    do {
        SD_TRY(fill_input(run));
        SD_TRY(separate_next_block(run));
    } while (!run->at_end);

    if (!run->heard_sound)
        sd_warn(&result->warnings, "silent_input", "the recording is silent, and so are its stems");
    result->channels = job->channels;
    result->frames = job->one_file_per_channel ? run->aligner.frames : run->position;
    job->block_start = job->reported_fraction;
    job->block_share = 1 - job->block_start;
    for (double fraction = 0; writer->encode && fraction < 1;) {
        SD_TRY(sd_job_progress(job, "encode", fraction));
        SD_TRY(writer->encode(writer->state, sd_pool_threads(job->pool), &fraction, job->error));
    }
    SD_TRY(writer->finish(writer->state, &result->gain, &result->warnings, job->error));
    /* Too late to cancel: the stems are whole. */
    job->block_start = 1;
    sd_job_progress(job, "encode", 1);
    return STEMD_OK;
}

stemd_status stemd_separate(stemd_reader *reader, stemd_writer *writer,
                            const stemd_options *options, const stemd_runtime *runtime,
                            stemd_result **result, stemd_error *error)
{
    *result = calloc(1, sizeof **result);
    if (!*result)
        return sd_out_of_memory(error);
    engine run = {.job = {options, runtime, *result, error, .rate = reader->rate,
                          .channels = reader->channels,
                          .one_file_per_channel = reader->one_file_per_channel,
                          .surround = reader->channel_mask & LOW_FREQUENCY_SPEAKER},
                  .reader = reader,
                  .output.writer = writer};
    stemd_status status = run_job(&run);
    if (run.method_state && run.method->stop)
        run.method->stop(run.method_state);
    sd_aligner_free(&run.aligner);
    sd_model_destroy(run.job.model);
    sd_pool_destroy(run.job.pool);
    sd_arena_free(&run.job.arena);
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
    free(result);
}
