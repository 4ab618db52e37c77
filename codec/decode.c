#include "codec/timeline.h"

#include <libavutil/avstring.h>
#include <math.h>

/* No playlists, which would open other files, and no picture decoders. docker/build-ffmpeg reads
 * these two lists. */
#define FORMATS                                                                                    \
    "aac,ac3,aiff,amr,ape,asf,au,avi,caf,dts,eac3,flac,flv,matroska,mlp,mov,mp3,mpeg,mpegts,mxf,"  \
    "nistsphere,ogg,truehd,tta,w64,wav,wv"
#define CODECS                                                                                     \
    "aac,aac_latm,ac3,adpcm_ima_qt,adpcm_ima_wav,adpcm_ms,alac,amrnb,amrwb,ape,dca,eac3,flac,"     \
    "g722,g726,g726le,gsm,gsm_ms,mlp,mp1float,mp2,mp2float,mp3float,nellymoser,opus,pcm_alaw,"     \
    "pcm_bluray,pcm_dvd,pcm_f32be,pcm_f32le,pcm_f64be,pcm_f64le,pcm_mulaw,pcm_s16be,pcm_s16le,"    \
    "pcm_s24be,pcm_s24le,pcm_s32be,pcm_s32le,pcm_s8,pcm_u8,s302m,speex,truehd,tta,vorbis,"         \
    "wavpack,wmalossless,wmapro,wmav1,wmav2,wmavoice"

typedef struct {
    AVIOContext *bytes;
    AVFormatContext *file;
    AVStream *stream;
    AVCodecContext *codec;
    int track, tracks;
    timeline line;
    int64_t packet_end; /* how far the file had been read after the newest packet */
    double mp4_end;     /* its timestamp; 0 for other formats */
    AVPacket *last;
    bool has_fault; /* and no sound frame has come since */
} decoding;

static decoding *current;

static void note_fault(decoding *run)
{
    run->has_fault = run->line.is_shaken = true;
}

/* A demuxer that skips damage says so only in the log. Its level is enough; the words are not read.
 */
static void on_log(void *source, int level, const char *, va_list)
{
    if (current && source == current->file && level <= AV_LOG_ERROR)
        note_fault(current);
}

static bool is_format(const decoding *run, const char *names)
{
    return av_match_list(run->file->iformat->name, names, ',') > 0;
}

static sd_codec_outcome open_file(decoding *run)
{
    const AVInputFormat *format = nullptr;
    run->bytes = open_descriptor(SD_CODEC_INPUT);
    int score = av_probe_input_buffer2(run->bytes, &format, "", nullptr, 0, 0);
    if (score < 0 || av_match_list(format->name, FORMATS, ',') <= 0)
        return SD_CODEC_NOT_AUDIO;
    run->file = must_have(avformat_alloc_context());
    run->file->pb = run->bytes;
    run->file->codec_whitelist = must_have(av_strdup(CODECS));
    run->file->protocol_whitelist = must_have(av_strdup("none"));
    if (avformat_open_input(&run->file, "", format, nullptr) < 0)
        return score <= AVPROBE_SCORE_RETRY                  ? SD_CODEC_NOT_AUDIO
               : av_match_list(format->name, "mov", ',') > 0 ? SD_CODEC_NO_INDEX
                                                             : SD_CODEC_UNDECODABLE;
    avformat_find_stream_info(run->file, nullptr);
    return SD_CODEC_DONE;
}

/* With no number, the first track that is marked as the default, as a player would. */
static sd_codec_outcome open_track(decoding *run, int wanted)
{
    for (unsigned i = 0; i < run->file->nb_streams; i++) {
        AVStream *stream = run->file->streams[i];
        if (stream->codecpar->codec_type != AVMEDIA_TYPE_AUDIO)
            continue;
        run->tracks++;
        if (wanted ? run->tracks == wanted
                   : !run->stream ||
                         stream->disposition & ~run->stream->disposition & AV_DISPOSITION_DEFAULT) {
            run->stream = stream;
            run->track = run->tracks;
        }
    }
    if (!run->stream)
        return run->tracks ? SD_CODEC_NO_SUCH_TRACK : SD_CODEC_NO_SOUND;
    for (unsigned i = 0; i < run->file->nb_streams && !is_format(run, "ogg"); i++)
        if (run->file->streams[i] != run->stream)
            run->file->streams[i]->discard = AVDISCARD_ALL;
    run->codec = must_have(avcodec_alloc_context3(nullptr));
    must(avcodec_parameters_to_context(run->codec, run->stream->codecpar));
    run->codec->pkt_timebase = run->stream->time_base;
    run->codec->codec_whitelist = must_have(av_strdup(CODECS));
    run->codec->err_recognition = AV_EF_CRCCHECK;
    return avcodec_open2(run->codec, avcodec_find_decoder(run->codec->codec_id), nullptr) < 0
               ? SD_CODEC_UNDECODABLE
               : SD_CODEC_DONE;
}

static double seconds_of(int64_t time, AVRational unit)
{
    return time == AV_NOPTS_VALUE ? 0 : (double)time * av_q2d(unit);
}

/* Editors start these containers at zero. Others, and captures of a live stream, start with their
 * first picture or sound. */
static double find_zero(const decoding *run, const AVFrame *first)
{
    if (is_format(run, "ogg") &&
        run->file->nb_streams == 1) /* Vorbis stamps its first frame late */
        return seconds_of(first->best_effort_timestamp, run->stream->time_base);
    const double latest_start = 60;
    double start = seconds_of(run->file->start_time, AV_TIME_BASE_Q);
    return is_format(run, "mov,matroska") && start < latest_start ? 0 : start;
}

static bool is_estimate(const decoding *run)
{
    return run->file->duration_estimation_method == AVFMT_DURATION_FROM_BITRATE;
}

/* The timestamp at which the track ends by its own header, or 0. */
static double stated_end(const decoding *run)
{
    const AVStream *stream = run->stream;
    if (stream->duration <= 0 ||
        run->file->duration_estimation_method != AVFMT_DURATION_FROM_STREAM ||
        (is_format(run, "asf") && run->file->nb_streams > 1)) /* which states only the longest */
        return 0;
    return seconds_of(stream->start_time, stream->time_base) +
           seconds_of(stream->duration, stream->time_base);
}

static void announce(decoding *run, const AVFrame *first)
{
    const double slack = 1;
    double start = seconds_of(run->file->start_time, AV_TIME_BASE_Q),
           length = seconds_of(run->file->duration, AV_TIME_BASE_Q);
    timeline *line = &run->line;
    line->time_base = run->stream->time_base;
    line->zero = find_zero(run, first);
    line->end = length > 0 && !is_estimate(run) ? start + length + slack : INFINITY;
    timeline_start(line, first);
    double seconds = stated_end(run) ? stated_end(run) - line->zero : length;
    const AVChannelLayout *layout = &first->ch_layout;
    sd_codec_stream stream = {.rate = line->rate,
                              .channels = layout->nb_channels,
                              .track = run->track,
                              .tracks = run->tracks,
                              .channel_mask = layout->order == AV_CHANNEL_ORDER_NATIVE &&
                                                      layout->nb_channels > 2
                                                  ? (uint32_t)layout->u.mask
                                                  : 0,
                              .is_estimate = is_estimate(run),
                              .expected_frames = llround(fmin(fmax(seconds, 0), 1e9) * line->rate)};
    const uint8_t *cover = read_tags(run->file, run->stream, line->rate, &stream.tags);
    send_bytes(&(sd_codec_message){.kind = SD_SENDS_STREAM,
                                   .bytes = sizeof stream + stream.tags.cover_bytes},
               sizeof(sd_codec_message));
    send_bytes(&stream, sizeof stream);
    send_bytes(cover, stream.tags.cover_bytes);
}

/* An MP4's edit list rounds its length, often to milliseconds. Where it agrees with the end of the
 * media, less the encoder's delay, that is the exact one. */
static double exact_mp4_end(const decoding *run)
{
    AVFormatContext *plain = must_have(avformat_alloc_context());
    AVIOContext *bytes = plain->pb = open_descriptor(SD_CODEC_INPUT);
    AVDictionary *options = nullptr;
    must(av_dict_set(&options, "ignore_editlist", "1", 0));
    const AVIndexEntry *first = avformat_index_get_entry(run->stream, 0);
    double end = stated_end(run);
    if (avformat_open_input(&plain, "", run->file->iformat, &options) == 0 && first &&
        plain->nb_streams > (unsigned)run->stream->index) {
        const AVStream *media = plain->streams[run->stream->index];
        double exact = seconds_of(first->timestamp, run->stream->time_base) +
                       seconds_of(media->duration, media->time_base);
        end = fabs(exact - end) < 0.001 ? exact : end;
    }
    avformat_close_input(&plain);
    close_descriptor(bytes);
    av_dict_free(&options);
    return end;
}

/* MP4 and Ogg state where the last frame's padding begins, but libavformat leaves some in. */
static void trim_padding(const decoding *run, AVFrame *frame)
{
    double left = 0;
    if (run->mp4_end)
        left = run->mp4_end - seconds_of(frame->best_effort_timestamp, run->stream->time_base);
    else if (is_format(run, "ogg") && run->packet_end == avio_size(run->bytes))
        left = stated_end(run) - (double)run->line.position / run->line.rate;
    if (left > 0 && left * frame->sample_rate < frame->nb_samples)
        frame->nb_samples = (int)lround(left * frame->sample_rate);
}

/* MP3 has no timestamps, and damage arrives as one long packet. Within the length that the header
 * states, its size tells how long it played. */
static void allow_for_lost_bytes(decoding *run, const AVPacket *packet)
{
    double now = seconds_of(packet->pts, run->stream->time_base);
    if (is_format(run, "mp3") && now < stated_end(run) && run->line.position &&
        run->stream->codecpar->bit_rate > 0)
        run->line.zero -= 8.0 * packet->size / (double)run->stream->codecpar->bit_rate -
                          seconds_of(packet->duration, run->stream->time_base);
}

/* nullptr drains the codec. */
static void decode_packet(decoding *run, const AVPacket *packet, AVFrame *frame)
{
    int result = avcodec_send_packet(run->codec, packet);
    while (result >= 0 && (result = avcodec_receive_frame(run->codec, frame)) >= 0) {
        if (frame->sample_rate < 1 || frame->ch_layout.nb_channels < 1)
            break;
        if (!run->line.rate)
            announce(run, frame);
        run->line.faults |= run->has_fault ? SD_DAMAGED : 0;
        run->has_fault = false;
        trim_padding(run, frame);
        timeline_add(&run->line, frame);
    }
    bool failed = result != AVERROR(EAGAIN) && result != AVERROR_EOF;
    if (failed && packet)
        allow_for_lost_bytes(run, packet);
    if (failed || (packet && packet->flags & AV_PKT_FLAG_CORRUPT))
        note_fault(run);
}

static void decode_packets(decoding *run)
{
    AVPacket *packet = must_have(av_packet_alloc());
    AVFrame *frame = must_have(av_frame_alloc());
    run->last = must_have(av_packet_alloc());
    int result = 0;
    current = run;
    av_log_set_callback(on_log);
    /* Some demuxers report each damaged packet, and then go on. */
    for (int64_t failed_at = -1; !run->line.must_restart && result != AVERROR_EOF;
         av_packet_unref(packet)) {
        result = av_read_frame(run->file, packet);
        if (result >= 0) {
            run->packet_end = avio_tell(run->bytes);
            if (packet->stream_index == run->stream->index && packet->size) {
                decode_packet(run, packet, frame);
                av_packet_unref(run->last);
                av_packet_move_ref(run->last, packet);
            }
        } else if (result != AVERROR_EOF) {
            note_fault(run);
            if (avio_tell(run->bytes) <= failed_at)
                break;
            failed_at = avio_tell(run->bytes);
        }
    }
    current = nullptr;
    bool had_fault = run->has_fault;
    run->has_fault = false;
    decode_packet(run, nullptr, frame);
    run->has_fault |= had_fault;
    av_frame_free(&frame);
    av_packet_free(&packet);
}

/* The MP3 decoder makes what it can of half a frame, but its parser waits for the rest. */
static bool ends_in_half_a_frame(const decoding *run)
{
    AVCodecParserContext *parser = must_have(av_parser_init(run->codec->codec_id));
    uint8_t *whole;
    int size = 0;
    av_parser_parse2(parser, run->codec, &whole, &size, run->last->data, run->last->size,
                     AV_NOPTS_VALUE, AV_NOPTS_VALUE, 0);
    av_parser_close(parser);
    return size == 0;
}

/* Where a length is stated it decides, since tags after the last frame also upset a decoder. Ogg
 * states none, and ignores half a page. */
static bool is_cut_short(const decoding *run)
{
    const double slack_seconds = 0.05, slack_frames = 2400; /* for an encoder's delay and padding */
    const int64_t id3v1_bytes = 128;
    const timeline *line = &run->line;
    if (is_format(run, "ogg"))
        return avio_size(run->bytes) - run->packet_end > id3v1_bytes;
    if (is_format(run, "mp3") && !stated_end(run) && line->rate)
        return !run->has_fault && ends_in_half_a_frame(run);
    if (!stated_end(run) || !line->rate)
        return run->has_fault || stated_end(run);
    double missing = stated_end(run) - line->zero - (double)line->position / line->rate;
    if (line->faults & SD_DAMAGED && !run->has_fault)
        return false; /* the damage explains it */
    return missing > (run->has_fault && is_format(run, "flac,mov")
                          ? 0.002
                          : fmax(slack_seconds, slack_frames / line->rate));
}

bool decode(const sd_codec_task *task)
{
    decoding *run = must_have(av_mallocz(sizeof *run));
    sd_codec_end end = {.outcome = open_file(run)};
    if (end.outcome == SD_CODEC_DONE)
        end.outcome = open_track(run, task->track);
    if (end.outcome == SD_CODEC_DONE) {
        if (is_format(run, "mov") && stated_end(run))
            run->mp4_end = exact_mp4_end(run);
        decode_packets(run);
        timeline_finish(&run->line);
        end.faults = run->line.faults | (is_cut_short(run) ? SD_CUT_SHORT : 0);
        if (end.faults & SD_HAS_GAPS && !is_format(run, "flv,matroska,mov,mpeg,mpegts"))
            end.faults |= SD_DAMAGED; /* only recorders of video leave gaps on purpose */
        end.outcome = run->line.rate ? SD_CODEC_DONE : SD_CODEC_UNDECODABLE;
    }
    end.tracks = run->tracks;
    bool restarts = run->line.must_restart;
    if (!restarts)
        send_message(SD_SENDS_END, &end, sizeof end);
    av_packet_free(&run->last);
    avcodec_free_context(&run->codec);
    avformat_close_input(&run->file);
    close_descriptor(run->bytes);
    av_free(run);
    return restarts;
}
