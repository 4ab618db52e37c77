#include "codec/timeline.h"

#include <math.h>
#include <sys/socket.h>

/* In seconds. Live recorders stamp frames by the wall clock, so a gap under the first is jitter;
 * the second is a container's rounding. A gap past the third is a new clock and not a silence, and
 * so is a step back by the last. */
static const double JITTER = 0.025, ROUNDING = 0.002, LONGEST_GAP = 600, RESTART = 0.5;

static void flush(timeline *line)
{
    if (line->used && !line->must_restart)
        send_message(SD_SENDS_SAMPLES, line->block, line->used * sizeof(float));
    line->used = 0;
    line->must_restart =
        line->must_restart || recv(SD_CODEC_SOCKET, &(char){}, 1, MSG_DONTWAIT) > 0;
}

/* nullptr stands for silence. */
static void put(timeline *line, const float *samples, int64_t frames)
{
    line->position += frames;
    for (size_t done = 0, total = frames * line->layout.nb_channels; done < total;) {
        size_t count = FFMIN(total - done, BLOCK_SAMPLES - line->used);
        if (samples)
            memcpy(line->block + line->used, samples + done, count * sizeof(float));
        else
            memset(line->block + line->used, 0, count * sizeof(float));
        done += count;
        line->used += count;
        if (line->used == BLOCK_SAMPLES)
            flush(line);
    }
}

/* Audio is never dropped: a frame that is early just follows the one before. */
static void fill_gap(timeline *line, const AVFrame *frame)
{
    if (frame->best_effort_timestamp == AV_NOPTS_VALUE)
        return;
    double stamp = (double)frame->best_effort_timestamp * av_q2d(line->time_base);
    double gap = stamp - line->zero - (double)line->position / line->rate;
    if (gap < -RESTART || gap > LONGEST_GAP) {
        line->faults |= gap > 0 ? SD_DAMAGED : 0;
        line->zero += gap;
    } else if (gap > (line->is_shaken ? ROUNDING : JITTER) && stamp < line->end) {
        line->faults |= line->position ? SD_HAS_GAPS : 0;
        put(line, nullptr, llround(gap * line->rate));
    }
}

/* nullptr drains the converter. */
static int convert(timeline *line, const AVFrame *frame)
{
    AVFrame *out = line->converted;
    av_frame_unref(out);
    out->format = AV_SAMPLE_FMT_FLT;
    out->sample_rate = line->rate;
    must(av_channel_layout_copy(&out->ch_layout, &line->layout));
    int result = swr_convert_frame(line->converter, out, frame);
    if (result >= 0 && out->nb_samples)
        put(line, (const float *)(const void *)out->data[0], out->nb_samples);
    return result;
}

/* The converter mixes only channels that have positions, so any others get some. */
static void give_positions(AVChannelLayout *layout)
{
    int count = layout->nb_channels;
    if (layout->order == AV_CHANNEL_ORDER_NATIVE)
        return;
    av_channel_layout_uninit(layout);
    av_channel_layout_default(layout, count);
    if (layout->order != AV_CHANNEL_ORDER_NATIVE)
        av_channel_layout_from_mask(layout, UINT64_MAX >> (64 - FFMIN(count, 64)));
}

void timeline_start(timeline *line, const AVFrame *first)
{
    line->rate = first->sample_rate;
    must(av_channel_layout_copy(&line->layout, &first->ch_layout));
    give_positions(&line->layout);
    line->converter = must_have(swr_alloc());
    line->converted = must_have(av_frame_alloc());
}

void timeline_add(timeline *line, AVFrame *frame)
{
    fill_gap(line, frame);
    line->is_shaken = false;
    give_positions(&frame->ch_layout);
    if (frame->sample_rate > line->rate || frame->ch_layout.nb_channels > line->layout.nb_channels)
        line->faults |= SD_FORMAT_CHANGES;
    if (convert(line, frame) >= 0)
        return;
    if (swr_is_initialized(line->converter))
        convert(line, nullptr);
    swr_close(line->converter);
    line->faults |= convert(line, frame) < 0 ? SD_DAMAGED : 0;
}

void timeline_finish(timeline *line)
{
    if (line->converter && swr_is_initialized(line->converter))
        convert(line, nullptr);
    flush(line);
    swr_free(&line->converter);
    av_frame_free(&line->converted);
}
