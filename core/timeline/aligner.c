/* Resampling there and back is not exact. So of a file that needs it, only what its own stem lacks
 * is brought back, and that is taken from the original: the talker is never resampled, and the
 * stems still add up. */
#include "core/timeline/aligner.h"

#include "core/kernels/kernels.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { RUN = 1 << 15, REACH = SD_DELAY_LINE_REACH + 2 };
/* The channels of an image are written together, so the earlier files' must wait in memory. */
enum { LONGEST_IMAGE_OFFSET_SECONDS = 60 };

/* ---- Clocks, in samples at the common rate ---- */

static int64_t segment_start(const sd_aligner *self, const sd_clock *clock, int i)
{
    return i < clock->count ? llround(clock->starts[i] * self->reader.rate) : INT64_MAX / 2;
}

/* A whole number, so that a file whose clock does not drift is copied exactly. */
static double segment_offset(const sd_aligner *self, const sd_clock *clock, int i)
{
    return round(clock->offsets[i] * self->reader.rate);
}

static double common_position(const sd_aligner *self, int recorder, int64_t own)
{
    const sd_clock *clock = &self->clocks[recorder];
    int i = clock->count - 1;
    while (i > 0 && segment_start(self, clock, i) > own)
        i--;
    return (double)own / clock->speed + segment_offset(self, clock, i);
}

static double own_position(const sd_aligner *self, int recorder, int64_t common)
{
    return self->reader.rate *
           sd_own_time(&self->clocks[recorder], (double)common / self->reader.rate);
}

/* ---- Reading ---- */

static stemd_status read_until(sd_aligner *self, sd_recorder *recorder, double position,
                               stemd_warnings *warnings, stemd_error *error)
{
    while (!recorder->ended && (double)recorder->converted.end < position) {
        size_t got;
        SD_TRY(sd_read_microphone(&recorder->file, self->runs, RUN, &got, warnings, error));
        recorder->frames += (int64_t)got;
        recorder->ended = got < RUN;
        if (!sd_resampler_push(&recorder->to_common, self->runs[0], got, recorder->ended,
                               &recorder->converted) ||
            (self->layout && recorder->interpolated &&
             !sd_delay_line_append(&recorder->original, self->runs[0], got)))
            return sd_out_of_memory(error);
        for (int c = 0; recorder->stereo.stft && c < 2; c++)
            if (!sd_delay_line_append(&recorder->stereo.sides[c], self->runs[1 + c], got))
                return sd_out_of_memory(error);
    }
    return STEMD_OK;
}

static void play(const sd_aligner *self, int recorder, int64_t first, float *out, size_t count)
{
    const sd_clock *clock = &self->clocks[recorder];
    memset(out, 0, count * sizeof *out);
    for (int i = 0; i < clock->count; i++) {
        double offset = segment_offset(self, clock, i);
        double start = i ? (double)segment_start(self, clock, i) / clock->speed + offset : 0;
        double from = fmax(ceil(start), (double)first);
        double to = fmin(ceil((double)segment_start(self, clock, i + 1) / clock->speed + offset),
                         (double)first + (double)count);
        if (to > from)
            sd_delay_line_read(&self->recorders[recorder].converted, (from - offset) * clock->speed,
                               clock->speed, out + ((int64_t)from - first), (size_t)(to - from));
    }
}

static stemd_status read_aligned(void *state, float *const *channels, size_t frames, size_t *got,
                                 stemd_warnings *warnings, stemd_error *error)
{
    sd_aligner *self = state;
    int64_t wanted = self->passed_on + (int64_t)frames;
    double end = (double)self->passed_on;
    for (int c = 0; c < self->reader.channels; c++) {
        sd_recorder *recorder = &self->recorders[c];
        SD_TRY(read_until(self, recorder, own_position(self, c, wanted) + REACH, warnings, error));
        double tail = self->clocks[c].speed == 1 ? 0 : REACH;
        end = fmax(end, recorder->ended ? common_position(self, c, recorder->converted.end) + tail
                                        : INFINITY);
    }
    *got = (size_t)(fmin((double)wanted, end) - (double)self->passed_on);
    for (int c = 0; c < self->reader.channels; c++) {
        sd_recorder *recorder = &self->recorders[c];
        play(self, c, self->passed_on, channels[c], *got);
        sd_delay_line_forget(&recorder->converted, own_position(self, c, wanted) - 2);
        if (self->layout && recorder->interpolated &&
            !sd_delay_line_append(&recorder->aligned, channels[c], *got))
            return sd_out_of_memory(error);
    }
    self->passed_on += (int64_t)*got;
    return STEMD_OK;
}

static stemd_status rewind_aligned(void *state, stemd_error *error)
{
    sd_aligner *self = state;
    self->passed_on = 0;
    for (sd_recorder *recorder = self->recorders;
         recorder < self->recorders + self->reader.channels; recorder++) {
        recorder->frames = recorder->converted.first = recorder->converted.end = 0;
        recorder->ended = false;
        sd_resampler_reset(&recorder->to_common);
        SD_TRY(recorder->file.rewind(recorder->file.state, error));
    }
    return STEMD_OK;
}

/* ---- Writing ---- */

static stemd_status check_images(const sd_aligner *self, stemd_error *error)
{
    for (int c = 0; c < self->reader.channels; c++)
        if (self->recorders[c].file.rate != self->reader.rate ||
            self->clocks[c].offsets[0] > LONGEST_IMAGE_OFFSET_SECONDS)
            return stemd_fail(error, STEMD_ERR_UNSUITABLE,
                              "stems that hold every microphone need files of one sample rate that "
                              "start within %d s, and file %d differs; use output=tracks",
                              LONGEST_IMAGE_OFFSET_SECONDS, c + 1);
    return STEMD_OK;
}

static stemd_status begin(void *state, stemd_layout *layout, stemd_error *error)
{
    sd_aligner *self = state;
    self->layout = layout;
    unsigned owned = 0;
    if (layout->stems->microphone < 0)
        SD_TRY(check_images(self, error));
    for (int k = 0; k < layout->count; k++)
        for (int c = 0; c < layout->stems[k].channels; c++) {
            int index = layout->stems[k].microphone < 0 ? c : layout->stems[k].microphone;
            const sd_recorder *recorder = &self->recorders[index];
            bool owns = layout->stems[k].microphone >= 0 || k == SD_MIN(c, layout->count - 1);
            owned |= (unsigned)owns << index;
            layout->stems[k].rate = recorder->file.rate;
            self->lanes[k][c] =
                (sd_lane){.recorder = index,
                          .is_bleed = owns && recorder->interpolated,
                          .to_own = {.from = self->reader.rate, .to = recorder->file.rate}};
        }
    for (int k = 0; k < layout->count; k++) {
        stemd_stem *stem = &layout->stems[k];
        sd_recorder *recorder = &self->recorders[self->lanes[k]->recorder];
        self->lane_counts[k] = stem->channels;
        if (stem->microphone < 0 || recorder->file.channels != 2 || !self->settings.keeps_stereo)
            continue;
        stem->channels = 2;
        if (!sd_stereo_track_init(&recorder->stereo, &recorder->file))
            return sd_out_of_memory(error);
    }
    for (int c = 0; c < self->reader.channels; c++)
        self->recorders[c].interpolated &= owned >> c & 1;
    return self->real_writer->begin(self->real_writer->state, layout, error);
}

/* Takes the lane to its recorder's clock and rate, as far as it has come. False when out of memory.
 */
static bool convert_lane(const sd_aligner *self, sd_lane *lane, bool last)
{
    const sd_clock *clock = &self->clocks[lane->recorder];
    int64_t end = self->recorders[lane->recorder].converted.end;
    if (!last)
        end =
            SD_MIN(end, (int64_t)own_position(self, lane->recorder, lane->common.end - REACH) - 2);
    for (int i = 0; i < clock->count; i++)
        for (int64_t stop = SD_MIN(end, segment_start(self, clock, i + 1));
             lane->converted < stop;) {
            size_t count = (size_t)SD_MIN(stop - lane->converted, RUN);
            sd_delay_line_read(&lane->common,
                               common_position(self, lane->recorder, lane->converted),
                               1 / clock->speed, self->spare, count);
            lane->converted += (int64_t)count;
            if (!sd_resampler_push(&lane->to_own, self->spare, count, false, &lane->own))
                return false;
        }
    sd_delay_line_forget(&lane->common, common_position(self, lane->recorder, lane->converted));
    return !last || sd_resampler_push(&lane->to_own, self->spare, 0, true, &lane->own);
}

/* Writes `count` samples of self->runs. */
static stemd_status pass_on(sd_aligner *self, int stem, size_t count, bool last, stemd_error *error)
{
    stemd_writer *writer = self->real_writer;
    sd_stereo_track *stereo = &self->recorders[self->lanes[stem]->recorder].stereo;
    if (!stereo->stft)
        return count ? writer->write(writer->state, stem, (const float *const *)self->runs, count,
                                     error)
                     : STEMD_OK;
    if (!sd_delay_line_append(&stereo->stem, self->runs[0], count))
        return sd_out_of_memory(error);
    for (sd_signal next; (next = sd_stereo_track_next(stereo, last)).length;)
        SD_TRY(writer->write(writer->state, stem, (const float *const *)next.channel, next.length,
                             error));
    return STEMD_OK;
}

/* Writes what all the stem's channels have. An image is as long as the longest file. */
static stemd_status restore(sd_aligner *self, int stem, bool last, stemd_error *error)
{
    int channels = self->lane_counts[stem];
    int64_t longest = 0, ready = INT64_MAX;
    for (sd_lane *lane = self->lanes[stem]; lane < self->lanes[stem] + channels; lane++) {
        const sd_recorder *recorder = &self->recorders[lane->recorder];
        if (!convert_lane(self, lane, last))
            return sd_out_of_memory(error);
        longest = SD_MAX(longest, recorder->frames);
        if (!last && (!recorder->ended || lane->own.end < recorder->frames))
            ready = SD_MIN(ready, lane->own.end);
    }
    for (int64_t *done = &self->written[stem]; *done < SD_MIN(ready, longest);) {
        size_t count = (size_t)SD_MIN(SD_MIN(ready, longest) - *done, RUN);
        for (int c = 0; c < channels; c++) {
            sd_lane *lane = &self->lanes[stem][c];
            sd_delay_line_read(&lane->own, (double)*done, 1, self->runs[c], count);
            if (!lane->is_bleed)
                continue;
            sd_delay_line_read(&self->recorders[lane->recorder].original, (double)*done, 1,
                               self->spare, count);
            sd_kernels()->blend(self->runs[c], -1, self->spare, 1, count);
        }
        *done += (int64_t)count;
        SD_TRY(pass_on(self, stem, count, false, error));
    }
    for (sd_lane *lane = self->lanes[stem]; lane < self->lanes[stem] + channels; lane++) {
        sd_delay_line_forget(&lane->own, (double)self->written[stem]);
        if (lane->is_bleed)
            sd_delay_line_forget(&self->recorders[lane->recorder].original,
                                 (double)self->written[stem]);
    }
    return STEMD_OK;
}

static stemd_status write_restored(void *state, int stem, const float *const *channels,
                                   size_t frames, stemd_error *error)
{
    enum { PIECE = 8 * RUN };
    sd_aligner *self = state;
    for (size_t start = 0; start < frames; start += PIECE) {
        size_t count = SD_MIN(PIECE, frames - start);
        for (int c = 0; c < self->lane_counts[stem]; c++) {
            sd_lane *lane = &self->lanes[stem][c];
            sd_delay_line *aligned = &self->recorders[lane->recorder].aligned,
                          *common = &lane->common;
            int64_t first = common->end;
            if (!sd_delay_line_append(common, channels[c] + start, count))
                return sd_out_of_memory(error);
            if (!lane->is_bleed)
                continue;
            sd_kernels()->blend(common->samples + (first - common->first), -1,
                                aligned->samples + (first - aligned->first), 1, count);
            if (start + count == frames)
                sd_delay_line_forget(aligned, (double)common->end);
        }
        SD_TRY(restore(self, stem, false, error));
    }
    return STEMD_OK;
}

stemd_status sd_aligner_flush(sd_aligner *self, int64_t *frames, stemd_error *error)
{
    for (int stem = 0; stem < self->layout->count; stem++) {
        stemd_stem *track = &self->layout->stems[stem];
        if (track->microphone >= 0)
            track->start_seconds = sd_common_time(&self->clocks[track->microphone], 0);
        SD_TRY(restore(self, stem, true, error));
        SD_TRY(pass_on(self, stem, 0, true, error));
    }
    *frames = 0;
    for (int c = 0; c < self->reader.channels; c++)
        *frames = SD_MAX(*frames, self->recorders[c].converted.end);
    return STEMD_OK;
}

/* ---- Setting up ---- */

/* A caller's own reader gives all channels at once, and perhaps only once. */
static stemd_status copy_channels(sd_aligner *self, const sd_context *context,
                                  const stemd_reader *reader)
{
    for (size_t got = RUN; got == RUN;) {
        SD_TRY(sd_begin_stage(context, "decode", 0));
        SD_TRY(reader->read(reader->state, self->runs, RUN, &got, sd_warnings(context),
                            context->error));
        for (int c = 0; c < reader->channels; c++)
            SD_TRY(sd_spool_append(&self->recorders[c].copy, self->runs[c], got, context->error));
    }
    return STEMD_OK;
}

stemd_status sd_aligner_start(sd_aligner *self, const sd_context *context, sd_alignment settings,
                              stemd_reader **reader, stemd_writer **writer, sd_arena *arena)
{
    const stemd_reader *real = *reader;
    self->reader = (stemd_reader){.rate = real->rate,
                                  .channels = real->channels,
                                  .one_file_per_channel = true,
                                  .state = self,
                                  .read = read_aligned,
                                  .rewind = rewind_aligned};
    self->writer = (stemd_writer){.state = self, .begin = begin, .write = write_restored};
    self->real_writer = *writer;
    self->settings = settings;
    self->clocks = sd_arena_alloc(arena, real->channels, sizeof *self->clocks);
    self->spare = sd_arena_buffer(arena, RUN);
    for (int c = 0; c < SD_MAX(real->channels, 3); c++)
        self->runs[c] = sd_arena_buffer(arena, RUN);
    if (arena->failed)
        return sd_out_of_memory(context->error);
    if (!real->files)
        SD_TRY(copy_channels(self, context, real));
    stemd_reader files[STEMD_MAX_CHANNELS];
    for (int c = 0; c < real->channels; c++) {
        files[c] =
            real->files ? real->files[c] : sd_spool_reader(&self->recorders[c].copy, real->rate);
        self->clocks[c] = sd_common_clock();
    }
    if (settings.compares)
        SD_TRY(sd_compare_recorders(context, files, real->channels, self->clocks));
    for (int c = 0; c < real->channels; c++) {
        sd_recorder *recorder = &self->recorders[c];
        recorder->file = files[c];
        recorder->to_common = (sd_resampler){.from = files[c].rate, .to = real->rate};
        recorder->interpolated = files[c].rate != real->rate || self->clocks[c].speed != 1;
        double end =
            sd_common_time(&self->clocks[c], (double)files[c].expected_frames / files[c].rate);
        self->reader.expected_frames = SD_MAX(
            self->reader.expected_frames, files[c].expected_frames ? llround(end * real->rate) : 0);
    }
    *reader = &self->reader;
    *writer = &self->writer;
    return STEMD_OK;
}

void sd_aligner_free(sd_aligner *self)
{
    for (int c = 0; c < STEMD_MAX_CHANNELS; c++) {
        sd_recorder *recorder = &self->recorders[c];
        sd_spool_close(&recorder->copy);
        sd_resampler_reset(&recorder->to_common);
        free(recorder->original.samples);
        free(recorder->converted.samples);
        free(recorder->aligned.samples);
        sd_stereo_track_free(&recorder->stereo);
    }
    for (int stem = 0; stem < STEMD_MAX_STEMS; stem++)
        for (int c = 0; c < self->lane_counts[stem]; c++) {
            sd_lane *lane = &self->lanes[stem][c];
            sd_resampler_reset(&lane->to_own);
            free(lane->common.samples);
            free(lane->own.samples);
        }
}
