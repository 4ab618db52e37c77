#include "core/timeline/recorders.h"

#include "core/audio/tags.h"
#include "core/dsp/resampler.h"
#include "core/timeline/stereo.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { DAY = 24 * 3600 };

typedef struct {
    const sd_context *context;
    int count;
    char names[STEMD_MAX_CHANNELS][100];
    sd_spool slow[STEMD_MAX_CHANNELS]; /* each file at SD_TIMING_RATE */
    double starts[STEMD_MAX_CHANNELS]; /* by timecode, in seconds since midnight; or NaN */
    sd_clock *clocks;
    int order[STEMD_MAX_CHANNELS],
        placed;                         /* the files that have clocks, in the order they got them */
    unsigned tried[STEMD_MAX_CHANNELS]; /* for each file, the others that it was compared with */
    sd_resampler resampler;
    sd_delay_line line;
} comparison;

static stemd_status slow_down(comparison *run, const stemd_reader *file, sd_spool *slow)
{
    enum { RUN = 1 << 13 };
    const sd_context *context = run->context;
    float samples[RUN], left[RUN], right[RUN];
    sd_resampler_reset(&run->resampler);
    run->resampler = (sd_resampler){.from = file->rate, .to = SD_TIMING_RATE};
    for (size_t got = RUN; got == RUN;) {
        SD_TRY(sd_check_cancelled(context));
        SD_TRY(sd_read_microphone(file, (float *[]){samples, left, right}, RUN, &got,
                                  sd_warnings(context), context->error));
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

static void report(const comparison *run, int file, int other, const sd_relation *relation)
{
    stemd_warnings *warnings = sd_warnings(run->context);
    double offset = relation->lags[0] / SD_TIMING_RATE, ppm = 1e6 * (relation->speed - 1);
    const char *name = run->names[file], *others = run->names[other];
    if (fabs(offset) > 0.03)
        sd_warn_more(warnings, "start_offset",
                     "%s starts %.3f s later than %s, which was allowed for",
                     offset > 0 ? others : name, fabs(offset), offset > 0 ? name : others);
    if (ppm)
        sd_warn_more(warnings, "clock_drift",
                     "the clock of %s runs %.1f ppm %s than that of %s, which was allowed for",
                     file > other ? name : others, fabs(ppm),
                     (file > other) == (ppm > 0) ? "faster" : "slower",
                     file > other ? others : name);
    if (relation->jumps) {
        double size = (relation->lags[1] - relation->lags[0]) / SD_TIMING_RATE;
        sd_warn_more(warnings, "dropped_samples",
                     "%s lacks %.3f s at about %.0f s into %s, which was allowed for",
                     size < 0 ? name : others, fabs(size), relation->starts[1] / SD_TIMING_RATE,
                     name);
    }
}

/* Gives `file` a clock if it shares sound with one that has. Files from one recorder must get the
 * very same clock, so one that it is in step with is preferred. */
static stemd_status try_to_place(comparison *run, int file)
{
    sd_relation best = {}, relation;
    int parent = 0;
    unsigned placed = 0;
    for (int i = 0; i < run->placed; i++) {
        int other = run->order[i];
        placed |= 1U << other;
        if (in_step(&best) || run->tried[file] >> other & 1)
            continue;
        run->tried[file] |= 1U << other;
        double stated_lag = remainder(run->starts[other] - run->starts[file], DAY) * SD_TIMING_RATE;
        SD_TRY(sd_relate(run->context, &run->slow[other], &run->slow[file], stated_lag, &relation));
        if (relation.related && (!best.related || in_step(&relation))) {
            best = relation;
            parent = other;
        }
    }
    if (!best.related)
        return STEMD_OK;
    report(run, file, parent, &best);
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
        const sd_common_tags *tags = files[file].tags ? &files[file].tags[0]->common : nullptr;
        run->starts[file] = tags && tags->has_time ? tags->time_reference : NAN;
        if (files[file].name)
            sd_copy_text(run->names[file], sizeof run->names[file], files[file].name,
                         strlen(files[file].name));
        else
            snprintf(run->names[file], sizeof run->names[file], "file %d", file + 1);
    }
    int groups = 0;
    for (unsigned waiting = sd_all_of(run->count); waiting; groups++)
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
