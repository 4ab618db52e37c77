#include "core/engine/recorders.h"

#include "core/dsp/timing.h"

#include <math.h>

static void report(const sd_context *context, int channel, int reference, sd_timing *timing)
{
    /* Sound takes this long to cross a large room, and demixing needs no help with that. */
    const double least_offset = 0.03;
    stemd_warnings *warnings = sd_warnings(context);
    if (fabs(timing->offset) < least_offset)
        timing->offset = 0;
    if (timing->offset)
        sd_warn(warnings, "start_offset",
                "file %d starts %.3f s %s than file %d; that was allowed for, and each stem keeps "
                "its file's timing",
                channel + 1, fabs(timing->offset), timing->offset > 0 ? "earlier" : "later",
                reference + 1);
    if (timing->drift_ppm)
        sd_warn(warnings, "clock_drift",
                "the clock of file %d runs %.1f ppm %s than that of file %d; that was allowed for, "
                "and each stem keeps its file's timing",
                channel + 1, fabs(timing->drift_ppm), timing->drift_ppm > 0 ? "faster" : "slower",
                reference + 1);
    if (!timing->related)
        sd_warn(warnings, "unrelated_files",
                "files %d and %d share no sound in their opening; if they started over %d s apart, "
                "trim them to within that",
                reference + 1, channel + 1, SD_LONGEST_OFFSET_SECONDS);
}

typedef struct {
    const sd_signal *opening;
    int rate, reference;
    sd_signal slow;
    sd_timing timings[STEMD_MAX_CHANNELS];
    bool failed[STEMD_MAX_CHANNELS];
} comparison;

static void slow_down(void *context, size_t channel, int thread)
{
    (void)thread;
    comparison *run = context;
    run->failed[channel] =
        !sd_resample(run->opening->channel[channel], run->opening->length, run->rate,
                     run->slow.channel[channel], run->slow.length, SD_TIMING_RATE);
}

static void compare(void *context, size_t channel, int thread)
{
    (void)thread;
    comparison *run = context;
    if ((int)channel != run->reference && !run->failed[channel] && !run->failed[run->reference])
        run->failed[channel] =
            !sd_compare_timing(run->slow.channel[run->reference], run->slow.channel[channel],
                               run->slow.length, &run->timings[channel]);
}

static stemd_status measure(const sd_context *context, comparison *run, sd_arena *arena)
{
    size_t length = run->opening->length * SD_TIMING_RATE / run->rate;
    if (length < (size_t)2 * SD_TIMING_RATE)
        return STEMD_OK;
    run->slow = sd_signal_alloc(arena, run->opening->channels, length);
    if (arena->failed)
        return sd_out_of_memory(context->error);
    SD_TRY(sd_begin_stage(context, "align", 0));
    sd_pool_run(context->pool, run->opening->channels, slow_down, run);
    run->reference = sd_loudest_channel(context->pool, &run->slow);
    SD_TRY(sd_begin_stage(context, "align", 0));
    sd_pool_run(context->pool, run->opening->channels, compare, run);
    for (int c = 0; c < run->opening->channels; c++)
        if (run->failed[c])
            return sd_out_of_memory(context->error);
    for (int c = 0; c < run->opening->channels; c++)
        if (c != run->reference)
            report(context, c, run->reference, &run->timings[c]);
    return STEMD_OK;
}

stemd_status sd_compare_recorders(const sd_context *context, const sd_signal *opening, int rate,
                                  sd_clock *clocks)
{
    sd_arena arena = {0};
    comparison run = {.opening = opening, .rate = rate};
    stemd_status status = measure(context, &run, &arena);
    sd_arena_free(&arena);
    double latest = 0;
    for (int c = 0; c < opening->channels; c++)
        latest = fmax(latest, run.timings[c].offset);
    for (int c = 0; c < opening->channels; c++)
        clocks[c] = (sd_clock){.start = round((run.timings[c].offset - latest) * rate),
                               .speed = 1 + 1e-6 * run.timings[c].drift_ppm};
    return status;
}
