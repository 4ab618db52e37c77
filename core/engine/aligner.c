/* Resampling there and back is not exact. So of a channel whose clock drifts, only what its own
 * stem lacks is brought back, and that is taken from the original: the talker is never resampled,
 * and the stems still add up. */
#include "core/engine/aligner.h"

#include "core/kernels/kernels.h"

#include <math.h>
#include <stdlib.h>

enum { RUN = 1 << 16 };

static double own_position(const sd_clock *clock, int64_t common)
{
    return clock->start + (double)common * clock->speed;
}

static double common_position(const sd_clock *clock, int64_t own)
{
    return ((double)own - clock->start) / clock->speed;
}

static double reach(const sd_clock *clock)
{
    return clock->speed == 1 ? 0 : SD_DELAY_LINE_REACH + 1;
}

/* The stem that is found from the original of this channel, or -1. */
static int owner_of(const sd_aligner *self, int channel)
{
    if (self->clocks[channel].speed == 1 || self->only_looking)
        return -1;
    if (!self->layout)
        return channel; /* one may yet need it */
    if (channel < self->layout->count)
        return channel;
    return self->layout->stems[0].microphone < 0 ? self->layout->count - 1 : -1;
}

static stemd_status read_run(sd_aligner *self, stemd_warnings *warnings, stemd_error *error)
{
    size_t got;
    SD_TRY(self->real_reader->read(self->real_reader->state, self->run.channel, RUN, &got, warnings,
                                   error));
    self->frames += (int64_t)got;
    self->at_end = got < RUN;
    for (int c = 0; c < self->run.channels; c++)
        if (!sd_delay_line_append(&self->original[c], self->run.channel[c], got))
            return sd_out_of_memory(error);
    return STEMD_OK;
}

static stemd_status read_aligned(void *state, float *const *channels, size_t frames, size_t *got,
                                 stemd_warnings *warnings, stemd_error *error)
{
    sd_aligner *self = state;
    int64_t wanted = self->passed_on + (int64_t)frames;
    double end = 0;
    for (const sd_clock *clock = self->clocks; clock < self->clocks + self->run.channels; clock++)
        while (!self->at_end && (double)self->frames < own_position(clock, wanted) + reach(clock))
            SD_TRY(read_run(self, warnings, error));
    for (const sd_clock *clock = self->clocks; clock < self->clocks + self->run.channels; clock++)
        end = fmax(end, common_position(clock, self->frames) + 2 * reach(clock));
    *got = self->at_end ? (size_t)(SD_MIN(wanted, (int64_t)end) - self->passed_on) : frames;
    for (int c = 0; c < self->run.channels; c++) {
        const sd_clock *clock = &self->clocks[c];
        sd_delay_line_read(&self->original[c], own_position(clock, self->passed_on), clock->speed,
                           channels[c], *got);
        if (owner_of(self, c) < 0)
            sd_delay_line_forget(&self->original[c], own_position(clock, wanted));
        else if (!sd_delay_line_append(&self->aligned[c], channels[c], *got))
            return sd_out_of_memory(error);
    }
    self->passed_on += (int64_t)*got;
    return STEMD_OK;
}

/* Only before anything is written. */
static stemd_status rewind_aligned(void *state, stemd_error *error)
{
    sd_aligner *self = state;
    self->frames = self->passed_on = self->at_end = 0;
    for (int c = 0; c < self->run.channels; c++)
        self->original[c].first = self->original[c].end = self->aligned[c].first =
            self->aligned[c].end = 0;
    return self->real_reader->rewind(self->real_reader->state, error);
}

static stemd_status begin(void *state, stemd_layout *layout, stemd_error *error)
{
    sd_aligner *self = state;
    self->layout = layout;
    return self->real_writer->begin(self->real_writer->state, layout, error);
}

static int recorder_of(const sd_aligner *self, int stem, int channel)
{
    int microphone = self->layout->stems[stem].microphone;
    return microphone < 0 ? channel : microphone;
}

/* Writes a run of one stem, as far as all its channels have come. *count is 0 if there is none. */
static stemd_status restore_run(sd_aligner *self, int stem, size_t *count, stemd_error *error)
{
    int64_t first = self->restored[stem], end = SD_MIN(self->frames, first + RUN);
    int channels = self->layout->stems[stem].channels;
    for (int c = 0; c < channels; c++) {
        const sd_clock *clock = &self->clocks[recorder_of(self, stem, c)];
        end = SD_MIN(end, (int64_t)(own_position(clock, self->stems[stem][c].end) - reach(clock)));
    }
    *count = (size_t)SD_MAX(end - first, 0);
    if (!*count)
        return STEMD_OK;
    for (int c = 0; c < channels; c++) {
        int recorder = recorder_of(self, stem, c);
        const sd_clock *clock = &self->clocks[recorder];
        sd_delay_line_read(&self->stems[stem][c], common_position(clock, first), 1 / clock->speed,
                           self->run.channel[c], *count);
        if (owner_of(self, recorder) == stem) {
            sd_delay_line_read(&self->original[recorder], (double)first, 1, self->spare, *count);
            sd_kernels()->blend(self->run.channel[c], 1, self->spare, 1, *count);
        }
    }
    self->restored[stem] = end;
    return self->real_writer->write(self->real_writer->state, stem,
                                    (const float *const *)self->run.channel, *count, error);
}

static bool take_run(sd_aligner *self, int stem, int channel, const float *samples, size_t count)
{
    int recorder = recorder_of(self, stem, channel);
    sd_delay_line *line = &self->stems[stem][channel];
    sd_delay_line_forget(line, common_position(&self->clocks[recorder], self->restored[stem]));
    if (owner_of(self, recorder) != stem)
        return sd_delay_line_append(line, samples, count);
    sd_delay_line_read(&self->aligned[recorder], (double)line->end, 1, self->spare, count);
    sd_kernels()->blend(self->spare, -1, samples, 1, count);
    return sd_delay_line_append(line, self->spare, count);
}

static stemd_status write_restored(void *state, int stem, const float *const *channels,
                                   size_t frames, stemd_error *error)
{
    sd_aligner *self = state;
    for (size_t start = 0; start < frames; start += RUN) {
        for (int c = 0; c < self->layout->stems[stem].channels; c++)
            if (!take_run(self, stem, c, channels[c] + start, SD_MIN(RUN, frames - start)))
                return sd_out_of_memory(error);
        for (size_t count = RUN; count == RUN;)
            SD_TRY(restore_run(self, stem, &count, error));
    }
    for (int c = 0; c < self->run.channels; c++)
        if (owner_of(self, c) == stem) {
            sd_delay_line_forget(&self->aligned[c], (double)self->stems[stem][0].end);
            sd_delay_line_forget(&self->original[c], (double)self->restored[stem]);
        }
    return STEMD_OK;
}

stemd_status sd_aligner_start(sd_aligner *self, const sd_context *context, size_t length,
                              stemd_reader **reader, stemd_writer **writer, sd_arena *arena)
{
    self->reader = **reader;
    self->reader.state = self;
    self->reader.read = read_aligned;
    self->reader.rewind = self->reader.rewind ? rewind_aligned : NULL;
    self->real_reader = *reader;
    self->writer = (stemd_writer){.state = self, .begin = begin, .write = write_restored};
    self->real_writer = *writer;
    self->run = sd_signal_buffer(arena, self->reader.channels, RUN);
    self->spare = sd_arena_buffer(arena, RUN);
    if (arena->failed)
        return sd_out_of_memory(context->error);
    while (!self->at_end && self->frames < (int64_t)length) {
        SD_TRY(sd_begin_stage(context, "decode", 0));
        SD_TRY(read_run(self, sd_warnings(context), context->error));
    }
    sd_signal opening = {.channels = self->reader.channels, .length = (size_t)self->frames};
    for (int c = 0; c < self->reader.channels; c++)
        opening.channel[c] = self->original[c].samples;
    SD_TRY(sd_compare_recorders(context, &opening, self->reader.rate, self->clocks));
    *reader = &self->reader;
    for (int c = 0; c < self->reader.channels; c++)
        if (self->clocks[c].start != 0 || self->clocks[c].speed != 1)
            *writer = &self->writer;
    return STEMD_OK;
}

void sd_aligner_free(sd_aligner *self)
{
    for (int c = 0; c < STEMD_MAX_CHANNELS; c++) {
        free(self->original[c].samples);
        free(self->aligned[c].samples);
        for (int stem = 0; stem < STEMD_MAX_STEMS; stem++)
            free(self->stems[stem][c].samples);
    }
}
