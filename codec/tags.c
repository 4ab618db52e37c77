#include "codec/codec.h"

#include <libavutil/timecode.h>
#include <math.h>

/* Ogg keeps its tags with the stream. Elsewhere a stream's title names the track, not the piece. */
static const char *find_tag(const AVFormatContext *file, const AVStream *stream, const char *name)
{
    const AVDictionary *tags =
        strcmp(file->iformat->name, "ogg") ? file->metadata : stream->metadata;
    const AVDictionaryEntry *entry = av_dict_get(tags, name, nullptr, 0);
    return entry ? entry->value : nullptr;
}

/* A camera counts frames of its picture. Negative if there is no timecode. */
static double timecode_seconds(const AVFormatContext *file)
{
    const AVDictionaryEntry *entry = av_dict_get(file->metadata, "timecode", nullptr, 0);
    for (unsigned i = 0; !entry && i < file->nb_streams; i++)
        entry = av_dict_get(file->streams[i]->metadata, "timecode", nullptr, 0);
    for (unsigned i = 0; entry && i < file->nb_streams; i++) {
        const AVStream *picture = file->streams[i];
        AVRational rate =
            picture->r_frame_rate.num ? picture->r_frame_rate : picture->avg_frame_rate;
        AVTimecode code;
        if (picture->codecpar->codec_type == AVMEDIA_TYPE_VIDEO &&
            av_timecode_init_from_string(&code, rate, entry->value, nullptr) == 0)
            return code.start / av_q2d(rate);
    }
    return -1;
}

const uint8_t *read_tags(const AVFormatContext *file, const AVStream *stream, int rate,
                         sd_common_tags *tags)
{
    for (int i = 0; i < SD_TAG_COUNT; i++) {
        const char *text = find_tag(file, stream, SD_TAGS[i].name);
        if (text)
            sd_copy_text(tags->text[i], SD_TAG_SIZE, text, strlen(text));
    }
    const char *samples = find_tag(file, stream, "time_reference");
    tags->time_reference = samples ? strtod(samples, nullptr) / rate : timecode_seconds(file);
    tags->has_time = tags->time_reference >= 0;
    for (unsigned i = 0; i < file->nb_streams; i++) {
        const AVPacket *cover = &file->streams[i]->attached_pic;
        enum AVCodecID kind = file->streams[i]->codecpar->codec_id;
        if (cover->size > 0 && cover->size <= SD_MAX_COVER_BYTES &&
            (kind == AV_CODEC_ID_PNG || kind == AV_CODEC_ID_MJPEG)) {
            tags->cover_bytes = cover->size;
            tags->cover_kind = kind == AV_CODEC_ID_PNG ? SD_COVER_PNG : SD_COVER_JPEG;
            return cover->data;
        }
    }
    return nullptr;
}

void write_tags(AVFormatContext *file, const sd_common_tags *tags, int rate)
{
    for (int i = 0; i < SD_TAG_COUNT; i++)
        if (*tags->text[i])
            must(av_dict_set(&file->metadata, SD_TAGS[i].name, tags->text[i], 0));
    if (tags->has_time)
        must(av_dict_set_int(&file->metadata, "time_reference",
                             llround(tags->time_reference * rate), 0));
}
