#include "core/timeline/recorders.h"

#include "core/dsp/resampler.h"

#include <math.h>
#include <stdlib.h>

typedef struct {
    const sd_context *context;
    int count;
    sd_spool slow[STEMD_MAX_CHANNELS]; /* each file at SD_TIMING_RATE */
    sd_clock *clocks;
    int order[STEMD_MAX_CHANNELS],
        placed;                         /* the files that have clocks, in the order they got them */
    unsigned tried[STEMD_MAX_CHANNELS]; /* for each file, the others that it was compared with */
    sd_resampler resampler;
    sd_delay_line line;
} comparison;

static stemd_status slow_down(comparison *run, const stemd_reader *file, sd_spool *slow)
{
    enum { RUN = 1 << 14 };
    const sd_context *context = run->context;
    float samples[RUN];
    sd_resampler_reset(&run->resampler);
    run->resampler = (sd_resampler){.from = file->rate, .to = SD_TIMING_RATE};
    for (size_t got = RUN; got == RUN;) {
        SD_TRY(sd_check_cancelled(context));
        SD_TRY(file->read(file->state, (float *[]){samples}, RUN, &got, sd_warnings(context),
                          context->error));
        run->line.end = 0;
        if (!sd_resampler_push(&run->resampler, samples, got, got < RUN, &run->line))
            return sd_out_of_memory(context->error);
        SD_TRY(sd_spool_append(slow, run->line.samples, (size_t)run->line.end, context->error));
    }
    return file->rewind(file->state, context->error);
}

static bool in_step(const sd_relation *relation)
{
    return relation->related && relation->speed == 1 && !relation->jumps && relation->lags[0] == 0;
}

static void report(const sd_context *context, int file, int other, const sd_relation *relation)
{
    static const char allowed[] = "that was allowed for, and each stem keeps its file's timing";
    stemd_warnings *warnings = sd_warnings(context);
    double offset = relation->lags[0] / SD_TIMING_RATE, ppm = 1e6 * (relation->speed - 1);
    int second = SD_MAX(file, other) + 1, first = SD_MIN(file, other) + 1,
        sign = file > other ? 1 : -1;
    if (fabs(offset) > 0.03)
        sd_warn(warnings, "start_offset", "file %d starts %.3f s %s than file %d; %s", second,
                fabs(offset), sign * offset > 0 ? "earlier" : "later", first, allowed);
    if (ppm)
        sd_warn(warnings, "clock_drift",
                "the clock of file %d runs %.1f ppm %s than that of file %d; %s", second, fabs(ppm),
                sign * ppm > 0 ? "faster" : "slower", first, allowed);
    if (relation->jumps) {
        double size = (relation->lags[1] - relation->lags[0]) / SD_TIMING_RATE;
        sd_warn(warnings, "dropped_samples",
                "file %d lacks %.3f s at about %.0f s into file %d; %s",
                (size < 0 ? file : other) + 1, fabs(size), relation->starts[1] / SD_TIMING_RATE,
                file + 1, allowed);
    }
}

/* Gives `file` a clock if it shares sound with one that has. Files from one recorder must get the
 * very same clock, so one that it is in step with is preferred. */
static stemd_status try_to_place(comparison *run, int file)
{
    sd_relation best = {0}, relation;
    int parent = 0;
    unsigned placed = 0;
    for (int i = 0; i < run->placed; i++) {
        int other = run->order[i];
        placed |= 1U << other;
        if (in_step(&best) || run->tried[file] >> other & 1)
            continue;
        run->tried[file] |= 1U << other;
        SD_TRY(sd_relate(run->context, &run->slow[other], &run->slow[file], &relation));
        if (relation.related && (!best.related || in_step(&relation))) {
            best = relation;
            parent = other;
        }
    }
    if (!best.related)
        return STEMD_OK;
    report(run->context, file, parent, &best);
    sd_place_clock(run->clocks, placed, parent, file, &best);
    run->order[run->placed++] = file;
    return STEMD_OK;
}

/* Gives clocks to the longest file that has none, and to all that are linked to it by shared sound.
 */
static stemd_status place_group(comparison *run, unsigned *waiting)
{
    int root = __builtin_ctz(*waiting);
    for (int file = root; file < run->count; file++)
        if (*waiting >> file & 1 && run->slow[file].length > run->slow[root].length)
            root = file;
    run->clocks[root] = sd_common_clock();
    run->order[0] = root;
    run->placed = 1;
    for (int i = 0; i < run->placed; i++) {
        *waiting &= ~(1U << run->order[i]);
        for (int file = 0; file < run->count; file++)
            if (*waiting >> file & 1 && !run->clocks[file].count)
                SD_TRY(try_to_place(run, file));
    }
    double earliest = INFINITY;
    for (int i = 0; i < run->placed; i++)
        earliest = fmin(earliest, run->clocks[run->order[i]].offsets[0]);
    for (int i = 0; i < run->placed; i++)
        for (int j = 0; j < run->clocks[run->order[i]].count; j++)
            run->clocks[run->order[i]].offsets[j] -= earliest;
    return STEMD_OK;
}

static stemd_status compare(comparison *run, const stemd_reader *files)
{
    SD_TRY(sd_begin_stage(run->context, "align", 0));
    for (int file = 0; file < run->count; file++) {
        SD_TRY(slow_down(run, &files[file], &run->slow[file]));
        run->clocks[file].count = 0;
    }
    int groups = 0;
    for (unsigned waiting = (1U << run->count) - 1; waiting; groups++)
        SD_TRY(place_group(run, &waiting));
    if (groups == run->count)
        sd_warn(sd_warnings(run->context), "unrelated_files",
                "the files share no sound; if they started over %d minutes apart, trim them to "
                "within that",
                SD_LONGEST_OFFSET_MINUTES);
    return STEMD_OK;
}

stemd_status sd_compare_recorders(const sd_context *context, const stemd_reader *files, int count,
                                  sd_clock *clocks)
{
    comparison run = {.context = context, .count = count, .clocks = clocks};
    stemd_status status = compare(&run, files);
    for (int file = 0; file < count; file++)
        sd_spool_close(&run.slow[file]);
    sd_resampler_reset(&run.resampler);
    free(run.line.samples);
    return status;
}
