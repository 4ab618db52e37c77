#include "codec/codec.h"

#include <libavutil/audio_fifo.h>
#include <libavutil/intreadwrite.h>
#include <libavutil/opt.h>
#include <libswresample/swresample.h>
#include <unistd.h>

enum { READ_FRAMES = 8192 };

/* A constant bit rate lets the web page seek in an MP3. */
static const struct format {
    const char *muxer, *encoder;
    enum AVSampleFormat samples;
    int bit_rate; /* for each channel */
    bool has_cover;
} FORMATS[] = {
    [SD_TASK_FLAC] = {"flac", "flac", AV_SAMPLE_FMT_S32, .has_cover = true},
    [SD_TASK_MP3] = {"mp3", "libmp3lame", AV_SAMPLE_FMT_FLTP, 160000, .has_cover = true},
    [SD_TASK_OPUS] = {"opus", "libopus", AV_SAMPLE_FMT_FLT, 96000, .has_cover = false},
};

typedef struct {
    const sd_codec_task *task;
    AVFormatContext *file;
    AVCodecContext *codec;
    SwrContext *converter;
    AVAudioFifo *queue;
    AVFrame *frame;
    AVPacket *packet;
    int64_t sent, coded; /* frames that went into the codec, and that its packets hold */
} encoding;

static void open_codec(encoding *run, const struct format *format)
{
    const sd_codec_task *task = run->task;
    const AVCodec *encoder = avcodec_find_encoder_by_name(format->encoder);
    must(encoder ? 0 : AVERROR(ENOSYS));
    AVCodecContext *codec = run->codec = must_have(avcodec_alloc_context3(encoder));
    codec->sample_fmt = format->samples;
    codec->sample_rate = task->stored_rate;
    codec->time_base = (AVRational){1, task->stored_rate};
    codec->bit_rate = (int64_t)format->bit_rate * task->channels;
    codec->bits_per_raw_sample = 24;
    codec->flags |= AV_CODEC_FLAG_BITEXACT;
    codec->ch_layout.nb_channels = task->channels;
    if (task->channel_mask)
        must(av_channel_layout_from_mask(&codec->ch_layout, task->channel_mask));
    else if (task->channels <= 2)
        av_channel_layout_default(&codec->ch_layout, task->channels);
    else if (task->kind == SD_TASK_OPUS) /* channels with no positions, such as an array's */
        must(av_opt_set_int(codec->priv_data, "mapping_family", 255, 0));
    must(avcodec_open2(codec, encoder, nullptr));
    must(swr_alloc_set_opts2(&run->converter, &codec->ch_layout, codec->sample_fmt,
                             codec->sample_rate, &codec->ch_layout, AV_SAMPLE_FMT_FLT, task->rate,
                             0, nullptr));
    must(swr_init(run->converter));
    run->queue = must_have(av_audio_fifo_alloc(codec->sample_fmt, task->channels, READ_FRAMES));
}

static void start_file(encoding *run, const struct format *format)
{
    const sd_common_tags *tags = &run->task->tags;
    must(av_new_packet(run->packet, (int)tags->cover_bytes));
    receive(run->packet->data, tags->cover_bytes);
    must(avformat_alloc_output_context2(&run->file, nullptr, format->muxer, nullptr));
    run->file->pb = open_descriptor(SD_CODEC_OUTPUT);
    run->file->flags |= AVFMT_FLAG_BITEXACT; /* or an Ogg stream gets a random serial number */
    AVStream *sound = must_have(avformat_new_stream(run->file, nullptr)), *cover = nullptr;
    must(avcodec_parameters_from_context(sound->codecpar, run->codec));
    sound->time_base = run->codec->time_base;
    write_tags(run->file, tags, run->codec->sample_rate);
    if (tags->cover_bytes && format->has_cover) {
        cover = must_have(avformat_new_stream(run->file, nullptr));
        cover->disposition = AV_DISPOSITION_ATTACHED_PIC;
        cover->codecpar->codec_type = AVMEDIA_TYPE_VIDEO;
        cover->codecpar->codec_id =
            tags->cover_kind == SD_COVER_PNG ? AV_CODEC_ID_PNG : AV_CODEC_ID_MJPEG;
        cover->codecpar->width = cover->codecpar->height = 1; /* the muxer insists on some */
        must(av_dict_set(&cover->metadata, "comment", "Cover (front)", 0));
    }
    if (run->task->kind == SD_TASK_MP3) /* version 3 is what most players read */
        must(av_opt_set_int(run->file->priv_data, "id3v2_version",
                            run->file->metadata || cover ? 3 : 0, 0));
    must(avformat_write_header(run->file, nullptr));
    if (cover) {
        cover->codecpar->width = cover->codecpar->height = 0; /* unknown, since it is not decoded */
        run->packet->stream_index = cover->index;
        must(av_write_frame(run->file, run->packet));
    }
    av_packet_unref(run->packet);
}

/* The MP3 muxer takes the padding for its gapless header from the last packet, where the encoder
 * states no more than a frame of it. */
static void state_padding(encoding *run)
{
    enum { SIZE = 10, PADDING_AT = 4 };
    run->coded += run->codec->frame_size;
    int64_t padding = run->coded - run->codec->initial_padding - run->sent;
    if (run->task->kind != SD_TASK_MP3 || padding < 0)
        return;
    av_packet_free_side_data(run->packet);
    uint8_t *skips =
        must_have(av_packet_new_side_data(run->packet, AV_PKT_DATA_SKIP_SAMPLES, SIZE));
    AV_WL32(skips, run->codec->initial_padding);
    AV_WL32(skips + PADDING_AT, padding);
}

/* nullptr drains the codec. */
static void code(encoding *run, const AVFrame *frame)
{
    must(avcodec_send_frame(run->codec, frame));
    int result;
    while ((result = avcodec_receive_packet(run->codec, run->packet)) >= 0) {
        state_padding(run);
        av_packet_rescale_ts(run->packet, run->codec->time_base, run->file->streams[0]->time_base);
        must(av_interleaved_write_frame(run->file, run->packet));
    }
    must(result == AVERROR(EAGAIN) || result == AVERROR_EOF ? 0 : result);
}

static AVFrame *new_frame(const encoding *run, int frames)
{
    AVFrame *frame = run->frame;
    av_frame_unref(frame);
    frame->format = run->codec->sample_fmt;
    frame->nb_samples = FFMAX(frames, 1);
    must(av_channel_layout_copy(&frame->ch_layout, &run->codec->ch_layout));
    must(av_frame_get_buffer(frame, 0));
    return frame;
}

/* No frames mean the end. */
static void add_samples(encoding *run, const float *samples, int frames)
{
    AVFrame *frame = new_frame(run, must(swr_get_out_samples(run->converter, frames)));
    int converted =
        must(swr_convert(run->converter, frame->extended_data, frame->nb_samples,
                         frames ? (const uint8_t **)(const void *)&samples : nullptr, frames));
    must(av_audio_fifo_write(run->queue, (void **)frame->extended_data, converted));
    for (int size = run->codec->frame_size;
         av_audio_fifo_size(run->queue) >= (frames ? size : 1);) {
        frame = new_frame(run, size);
        frame->nb_samples =
            must(av_audio_fifo_read(run->queue, (void **)frame->extended_data, size));
        frame->pts = run->sent;
        run->sent += frame->nb_samples;
        code(run, frame);
    }
}

void encode(const sd_codec_task *task)
{
    static float samples[READ_FRAMES * STEMD_MAX_MICROPHONES];
    encoding run = {
        .task = task, .frame = must_have(av_frame_alloc()), .packet = must_have(av_packet_alloc())};
    open_codec(&run, &FORMATS[task->kind]);
    start_file(&run, &FORMATS[task->kind]);
    /* The library follows our progress by the offset that this moves. */
    for (int64_t left = task->frames; left > 0; left -= READ_FRAMES) {
        size_t frames = FFMIN(left, READ_FRAMES), count = frames * task->channels;
        bool whole = read(SD_CODEC_INPUT, samples, count * sizeof(float)) ==
                     (ssize_t)(count * sizeof(float));
        must(whole ? 0 : AVERROR(EIO));
        for (size_t i = 0; i < count; i++)
            samples[i] = (float)(samples[i] * task->gain);
        add_samples(&run, samples, (int)frames);
    }
    add_samples(&run, nullptr, 0);
    code(&run, nullptr);
    must(av_write_trailer(run.file));
    avio_flush(run.file->pb);
}
