#include "core/audio/encoder.h"

#include <math.h>
#include <unistd.h>

stemd_status sd_write_failed(stemd_error *error)
{
    return sd_fail_errno(error, "cannot write a stem");
}

static sd_file whole_file(int descriptor)
{
    return (sd_file){.descriptor = descriptor, .size = (uint64_t)lseek(descriptor, 0, SEEK_END)};
}

static double duration(const sd_encoder *encoder)
{
    return (double)encoder->frames / encoder->audio.rate;
}

static sd_wav_format integer_format(const sd_encoder *encoder)
{
    sd_wav_format format = encoder->audio;
    format.encoding = SD_WAV_INTEGER;
    format.sample_bytes = encoder->format->sample_bytes;
    return format;
}

static stemd_status start_packing(sd_encoder *encoder, stemd_error *error)
{
    sd_wav_format format = integer_format(encoder);
    uint8_t header[SD_WAV_HEADER_MAX];
    size_t size = sd_wav_header(&format, encoder->tags, encoder->frames, false, header);
    encoder->stage = SD_ENCODER_PACKING;
    return sd_write_all(encoder->target, header, size) ? STEMD_OK : sd_write_failed(error);
}

static stemd_status pack(sd_encoder *encoder, float *buffer, stemd_error *error)
{
    sd_wav_format format = integer_format(encoder);
    uint64_t left = encoder->frames - encoder->packed_frames;
    size_t frames = SD_MIN(left, (size_t)SD_ENCODER_BUFFER / format.channels);
    size_t count = frames * format.channels, size = count * format.sample_bytes;
    uint64_t offset = encoder->source_file.size - left * sd_wav_frame_bytes(&encoder->audio);
    if (!sd_file_read(&encoder->source_file, offset, buffer, count * sizeof(float)))
        return sd_write_failed(error);
    sd_wav_pack(&format, buffer, count, encoder->gain, (uint8_t *)buffer);

    encoder->packed_frames += frames;
    encoder->fraction = (double)encoder->packed_frames / (double)SD_MAX(encoder->frames, 1);
    encoder->done = frames == left;
    if (encoder->done && encoder->frames * sd_wav_frame_bytes(&format) % 2)
        ((uint8_t *)buffer)[size++] = 0; /* RIFF pads a chunk to an even size. */
    return sd_write_all(encoder->target, buffer, size) ? STEMD_OK : sd_write_failed(error);
}

static stemd_status start_codec(sd_encoder *encoder, stemd_error *error)
{
    static const sd_task_kind kinds[] = {[SD_CODEC_FLAC] = SD_TASK_FLAC,
                                         [SD_CODEC_MP3] = SD_TASK_MP3,
                                         [SD_CODEC_OPUS] = SD_TASK_OPUS};
    const sd_wav_format *audio = &encoder->audio;
    sd_codec_task task = {.kind = kinds[encoder->format->codec],
                          .audio_seconds = duration(encoder),
                          .rate = audio->rate,
                          .stored_rate = sd_format_rate(encoder->format, audio->rate),
                          .channels = audio->channels,
                          .channel_mask = audio->channel_mask,
                          .frames = (int64_t)encoder->frames,
                          .gain = encoder->gain};
    if (encoder->tags)
        task.tags = encoder->tags->common;
    lseek(encoder->source, -(off_t)(encoder->frames * sd_wav_frame_bytes(audio)), SEEK_END);
    encoder->stage = SD_ENCODER_RUNNING;
    SD_TRY(sd_codec_start(&encoder->process, &task, encoder->source, encoder->target, error));
    if (encoder->tags)
        sd_codec_send(&encoder->process, encoder->tags->cover, task.tags.cover_bytes);
    return STEMD_OK;
}

/* Our own stem is never the user's bad input. */
static stemd_status as_own_fault(stemd_status status, stemd_error *error)
{
    return status == STEMD_ERR_INPUT ? (error->status = STEMD_ERR_IO) : status;
}

static stemd_status await_codec(sd_encoder *encoder, stemd_error *error)
{
    /* It reads through our descriptor, so the offset shows how far it is. */
    encoder->fraction =
        (double)lseek(encoder->source, 0, SEEK_CUR) / (double)encoder->source_file.size;
    if (!sd_codec_poll(&encoder->process, 0))
        return STEMD_OK;
    SD_TRY(sd_codec_finish(&encoder->process, "cannot write a stem", error));
    encoder->done = !encoder->format->lossy;
    if (encoder->done)
        return STEMD_OK;
    sd_file encoded = whole_file(encoder->target);
    encoder->stage = SD_ENCODER_CHECKING;
    encoder->check =
        (sd_decoder){.file = encoded, .name = "a stem", .max_seconds = duration(encoder)};
    return sd_decoder_open(&encoder->check, error);
}

/* Lossy codecs overshoot by an amount that only decoding shows. */
static stemd_status measure_peak(sd_encoder *encoder, float *buffer, stemd_error *error)
{
    size_t channels = encoder->check.channels, got;
    SD_TRY(sd_decoder_read(&encoder->check, buffer, SD_ENCODER_BUFFER / channels, &got, error));
    for (size_t i = 0; i < got * channels; i++)
        encoder->decoded_peak = SD_MAX(encoder->decoded_peak, fabsf(buffer[i]));
    encoder->done = encoder->check.ended;
    return STEMD_OK;
}

stemd_status sd_encoder_step(sd_encoder *encoder, float *buffer, stemd_error *error)
{
    switch (encoder->stage) {
    case SD_ENCODER_NEW:
        encoder->source_file = whole_file(encoder->source);
        return encoder->format->codec == SD_CODEC_PCM ? start_packing(encoder, error)
                                                      : start_codec(encoder, error);
    case SD_ENCODER_PACKING:
        return pack(encoder, buffer, error);
    case SD_ENCODER_RUNNING:
        return as_own_fault(await_codec(encoder, error), error);
    default:
        return as_own_fault(measure_peak(encoder, buffer, error), error);
    }
}

void sd_encoder_reset(sd_encoder *encoder)
{
    sd_codec_stop(&encoder->process);
    sd_decoder_close(&encoder->check);
    *encoder = (sd_encoder){};
}
