/* Every format but plain WAV, from the codec process. */
#include "core/audio/codec_process.h"
#include "core/audio/decoder.h"

#include <math.h>
#include <stdlib.h>

typedef struct {
    sd_codec_process process;
    size_t left; /* bytes of the current message */
    uint8_t *cover;
} channel;

static stemd_status garbled(const sd_decoder *decoder, stemd_error *error)
{
    return stemd_fail(error, STEMD_ERR_INPUT, "%s cannot be decoded: it confuses the decoder",
                      decoder->name);
}

static stemd_status receive_end(sd_decoder *decoder, stemd_error *error)
{
    static const char unsupported[] = "is not audio in a supported format (WAV, FLAC, AIFF, MP3, "
                                      "Ogg, Opus, M4A, WebM, or the sound of a video)";
    static const char *const causes[] = {
        [SD_CODEC_NOT_AUDIO] = unsupported,
        [SD_CODEC_NO_INDEX] =
            "is cut short or was never finished: it lacks the index that MP4 files end with",
        [SD_CODEC_NO_SOUND] = "has no sound track",
        [SD_CODEC_UNDECODABLE] =
            "cannot be decoded: it is damaged or protected, or its codec is not supported",
    };
    channel *link = decoder->state;
    sd_codec_end end;
    if (link->left != sizeof end)
        return garbled(decoder, error);
    SD_TRY(sd_codec_receive(&link->process, &end, sizeof end, error));
    link->left = 0;
    decoder->faults |= end.faults;
    if (end.outcome == SD_CODEC_DONE)
        return STEMD_OK;
    if (end.outcome == SD_CODEC_NO_SUCH_TRACK)
        return stemd_fail(error, STEMD_ERR_INPUT, "audio_track is %d, but %s has %d sound track%s",
                          decoder->track, decoder->name, end.tracks, end.tracks == 1 ? "" : "s");
    if (end.outcome >= SD_COUNT(causes))
        return stemd_fail(error, STEMD_ERR_IO, "cannot read %s: %s", decoder->name,
                          strerror(end.system_error));
    return stemd_fail(error, STEMD_ERR_INPUT, "%s %s", decoder->name,
                      end.outcome == SD_CODEC_UNDECODABLE && decoder->faults & SD_CUT_SHORT
                          ? "is cut short, and what is left cannot be decoded"
                          : causes[end.outcome]);
}

static stemd_status skip_rest(channel *link, stemd_error *error)
{
    for (char unread[1 << 14]; link->left; link->left -= SD_MIN(link->left, sizeof unread))
        SD_TRY(sd_codec_receive(&link->process, unread, SD_MIN(link->left, sizeof unread), error));
    return STEMD_OK;
}

static stemd_status next_message(channel *link, uint32_t *kind, stemd_error *error)
{
    sd_codec_message message;
    SD_TRY(skip_rest(link, error));
    SD_TRY(sd_codec_receive(&link->process, &message, sizeof message, error));
    *kind = message.kind;
    link->left = message.bytes;
    return STEMD_OK;
}

static stemd_status read_samples(sd_decoder *decoder, float *samples, size_t frames, size_t *got,
                                 stemd_error *error)
{
    channel *link = decoder->state;
    size_t frame_bytes = decoder->channels * sizeof(float), wanted = frames * frame_bytes;
    for (size_t done = 0; done < wanted; *got = done / frame_bytes) {
        uint32_t kind = SD_SENDS_SAMPLES;
        if (!link->left)
            SD_TRY(next_message(link, &kind, error));
        if (kind != SD_SENDS_SAMPLES)
            return receive_end(decoder, error);
        size_t count = SD_MIN(link->left, wanted - done);
        SD_TRY(sd_codec_receive(&link->process, (char *)samples + done, count, error));
        link->left -= count;
        done += count;
    }
    return STEMD_OK;
}

static stemd_status rewind_samples(sd_decoder *decoder, stemd_error *error)
{
    channel *link = decoder->state;
    sd_codec_send(&link->process, "", 1);
    for (uint32_t kind = SD_SENDS_SAMPLES; kind != SD_SENDS_STREAM;)
        SD_TRY(next_message(link, &kind, error));
    return skip_rest(link, error);
}

static void close_channel(void *state)
{
    channel *link = state;
    sd_codec_stop(&link->process);
    free(link->cover);
    free(link);
}

static stemd_status receive_stream(sd_decoder *decoder, stemd_error *error)
{
    channel *link = decoder->state;
    sd_codec_stream stream;
    SD_TRY(sd_codec_receive(&link->process, &stream, sizeof stream, error));
    sd_common_tags *tags = &stream.tags;
    if (stream.channels < 1 || stream.rate < 1 || stream.expected_frames < 0 ||
        tags->cover_bytes > SD_MAX_COVER_BYTES || link->left != sizeof stream + tags->cover_bytes)
        return garbled(decoder, error);
    decoder->tags.cover = link->cover = malloc(tags->cover_bytes + 1);
    if (!link->cover)
        return sd_out_of_memory(error);
    SD_TRY(sd_codec_receive(&link->process, link->cover, tags->cover_bytes, error));
    link->left = 0;
    for (int i = 0; i < SD_TAG_COUNT; i++)
        tags->text[i][SD_TAG_SIZE - 1] = '\0';
    tags->has_time &= tags->time_reference >= 0 && tags->time_reference < 1e9;
    decoder->tags.common = *tags;
    decoder->rate = stream.rate;
    decoder->channels = stream.channels;
    decoder->channel_mask = stream.channel_mask;
    decoder->expected_frames = stream.expected_frames;
    decoder->is_estimate = stream.is_estimate;
    decoder->track = stream.track;
    decoder->tracks = stream.tracks;
    return STEMD_OK;
}

stemd_status sd_decode_codec(sd_decoder *decoder, stemd_error *error)
{
    channel *link = decoder->state = calloc(1, sizeof *link);
    if (!link)
        return sd_out_of_memory(error);
    decoder->read = read_samples;
    decoder->rewind = rewind_samples;
    decoder->close = close_channel;
    sd_codec_task task = {
        .kind = SD_TASK_DECODE, .audio_seconds = decoder->max_seconds, .track = decoder->track};
    uint32_t kind;
    SD_TRY(sd_codec_start(&link->process, &task, decoder->file.descriptor, -1, error));
    SD_TRY(next_message(link, &kind, error));
    if (kind == SD_SENDS_STREAM)
        return receive_stream(decoder, error);
    SD_TRY(receive_end(decoder, error));
    return garbled(decoder, error);
}
