#include "core/engine/recorders.h"

#include "core/dsp/timing.h"

#include <math.h>
#include <string.h>

enum { RUN = 4096 };

typedef struct {
    float *ring;
    size_t length, position;
} delay_line;

static void delay(delay_line *line, float *samples, size_t count)
{
    for (size_t t = 0; line->length && t < count; t++) {
        float oldest = line->ring[line->position];
        line->ring[line->position] = samples[t];
        samples[t] = oldest;
        line->position = line->position + 1 == line->length ? 0 : line->position + 1;
    }
}

typedef struct {
    sd_job *job;
    stemd_reader reader, *real_reader;
    stemd_writer writer, *real_writer;
    sd_signal unread; /* what was read ahead to measure the offsets */
    bool at_end;
    size_t longest, padding_left;
    delay_line inward[STEMD_MAX_CHANNELS], outward[STEMD_MAX_STEMS][STEMD_MAX_CHANNELS];
    size_t to_drop[STEMD_MAX_STEMS];
    const stemd_layout *layout;
    sd_signal run;
} aligner;

static stemd_status read_aligned(void *state, float *const *channels, size_t frames, size_t *got,
                                 stemd_warnings *warnings, stemd_error *error)
{
    aligner *self = state;
    size_t ahead = SD_MIN(frames, self->unread.length), fresh = 0;
    float *rest[STEMD_MAX_CHANNELS];
    for (int c = 0; c < self->reader.channels; c++) {
        memcpy(channels[c], self->unread.channel[c], ahead * sizeof(float));
        rest[c] = channels[c] + ahead;
    }
    self->unread = sd_signal_part(&self->unread, ahead, self->unread.length - ahead);
    if (!self->at_end && ahead < frames) {
        SD_TRY(self->real_reader->read(self->real_reader->state, rest, frames - ahead, &fresh,
                                       warnings, error));
        self->at_end = ahead + fresh < frames;
    }
    size_t padding = SD_MIN(frames - ahead - fresh, self->padding_left);
    self->padding_left -= padding;
    *got = ahead + fresh + padding;
    for (int c = 0; c < self->reader.channels; c++) {
        memset(channels[c] + ahead + fresh, 0, padding * sizeof(float));
        delay(&self->inward[c], channels[c], *got);
    }
    return STEMD_OK;
}

static stemd_status begin(void *state, stemd_layout *layout, stemd_error *error)
{
    aligner *self = state;
    sd_arena *arena = &self->job->arena;
    self->layout = layout;
    for (int k = 0; k < layout->count; k++) {
        const stemd_stem *stem = &layout->stems[k];
        self->to_drop[k] = self->longest;
        for (int c = 0; c < stem->channels; c++) {
            size_t length =
                self->longest - self->inward[stem->microphone < 0 ? c : stem->microphone].length;
            self->outward[k][c] = (delay_line){sd_arena_floats(arena, length), length, 0};
        }
    }
    return arena->failed ? sd_out_of_memory(error)
                         : self->real_writer->begin(self->real_writer->state, layout, error);
}

/* Every channel is made equally late, and then the lateness is dropped. */
static stemd_status write_restored(void *state, int stem, const float *const *channels,
                                   size_t frames, stemd_error *error)
{
    aligner *self = state;
    for (size_t start = 0; start < frames; start += RUN) {
        size_t count = SD_MIN(RUN, frames - start), dropped = SD_MIN(count, self->to_drop[stem]);
        for (int c = 0; c < self->layout->stems[stem].channels; c++) {
            memcpy(self->run.channel[c], channels[c] + start, count * sizeof(float));
            delay(&self->outward[stem][c], self->run.channel[c], count);
        }
        self->to_drop[stem] -= dropped;
        sd_signal kept = sd_signal_part(&self->run, dropped, count - dropped);
        if (kept.length)
            SD_TRY(self->real_writer->write(self->real_writer->state, stem,
                                            (const float *const *)kept.channel, kept.length,
                                            error));
    }
    return STEMD_OK;
}

static void report(sd_job *job, int channel, int reference, sd_timing *timing)
{
    /* Sound takes this long to cross a large room, and demixing needs no help with that. */
    const double least_offset = 0.03, least_drift_ppm = 3;
    stemd_warnings *warnings = &job->result->warnings;
    if (fabs(timing->offset) < least_offset)
        timing->offset = 0;
    if (timing->offset)
        sd_warn(warnings, "start_offset",
                "file %d starts %.3f s %s than file %d; that was allowed for, and each stem keeps "
                "its file's timing",
                channel + 1, fabs(timing->offset), timing->offset > 0 ? "earlier" : "later",
                reference + 1);
    if (fabs(timing->drift_ppm) >= least_drift_ppm)
        sd_warn(warnings, "clock_drift",
                "the clock of file %d runs about %.0f ppm %s than that of file %d, which will "
                "leave much of the bleed in; stretch it to match and try again",
                channel + 1, fabs(timing->drift_ppm), timing->drift_ppm > 0 ? "faster" : "slower",
                reference + 1);
    if (!timing->related)
        sd_warn(warnings, "unrelated_files",
                "files %d and %d share no sound in their opening; if they started over %d s apart, "
                "trim them to within that",
                reference + 1, channel + 1, SD_LONGEST_OFFSET_SECONDS);
}

static stemd_status find_offsets(sd_job *job, const sd_signal *opening, double *offsets,
                                 sd_arena *arena)
{
    size_t length = opening->length * SD_TIMING_RATE / job->rate;
    if (length < (size_t)2 * SD_TIMING_RATE)
        return STEMD_OK;
    sd_signal slow = sd_signal_alloc(arena, job->channels, length);
    for (int c = 0; c < job->channels; c++) {
        SD_TRY(sd_job_progress(job, "align", 0));
        if (arena->failed || !sd_resample(opening->channel[c], opening->length, job->rate,
                                          slow.channel[c], length, SD_TIMING_RATE))
            return sd_out_of_memory(job->error);
    }
    int reference = sd_loudest_channel(job->pool, &slow);
    for (int c = 0; c < job->channels; c++) {
        sd_timing timing;
        SD_TRY(sd_job_progress(job, "align", 0));
        if (c == reference)
            continue;
        if (!sd_compare_timing(slow.channel[reference], slow.channel[c], length, &timing))
            return sd_out_of_memory(job->error);
        report(job, c, reference, &timing);
        offsets[c] = timing.offset;
    }
    return STEMD_OK;
}

stemd_status sd_align_recorders(sd_job *job, size_t length, stemd_reader **reader,
                                stemd_writer **writer, size_t *added)
{
    aligner *self = sd_arena_alloc(&job->arena, 1, sizeof *self);
    sd_signal opening = sd_signal_buffer(&job->arena, job->channels, length),
              run = sd_signal_alloc(&job->arena, job->channels, RUN);
    if (job->arena.failed)
        return sd_out_of_memory(job->error);
    SD_TRY(sd_job_progress(job, "decode", 0));
    SD_TRY((*reader)->read((*reader)->state, opening.channel, length, &opening.length,
                           &job->result->warnings, job->error));
    *self = (aligner){job,
                      **reader,
                      *reader,
                      {.state = self, .begin = begin, .write = write_restored},
                      *writer,
                      opening,
                      opening.length < length,
                      .run = run};
    self->reader.state = self;
    self->reader.read = read_aligned;

    sd_arena arena = {0};
    double offsets[STEMD_MAX_CHANNELS] = {0}, latest = 0;
    stemd_status status = find_offsets(job, &opening, offsets, &arena);
    sd_arena_free(&arena);
    for (int c = 0; c < job->channels; c++)
        latest = fmax(latest, offsets[c]);
    for (int c = 0; c < job->channels; c++) {
        size_t samples = (size_t)lround((latest - offsets[c]) * job->rate);
        self->inward[c] = (delay_line){sd_arena_floats(&job->arena, samples), samples, 0};
        self->longest = SD_MAX(self->longest, samples);
    }
    *added = self->padding_left = self->longest;
    *reader = &self->reader;
    *writer = &self->writer;
    return !status && job->arena.failed ? sd_out_of_memory(job->error) : status;
}

void sd_keep_common_span(sd_signal *mix, int rate)
{
    size_t first = 0, end = mix->length;
    for (int c = 0; c < mix->channels; c++) {
        size_t from = 0, to = mix->length;
        while (from < to && mix->channel[c][from] == 0)
            from++;
        while (to > from && mix->channel[c][to - 1] == 0)
            to--;
        if (to > from) {
            first = SD_MAX(first, from);
            end = SD_MIN(end, to);
        }
    }
    for (int c = 0; end > first + rate && c < mix->channels; c++) {
        memset(mix->channel[c], 0, first * sizeof(float));
        memset(mix->channel[c] + end, 0, (mix->length - end) * sizeof(float));
    }
}
