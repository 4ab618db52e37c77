#include "core/audio/encoder.h"

#include <errno.h>
#include <math.h>
#include <stdio.h>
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
    size_t size = sd_wav_header(&format, encoder->frames, false, header);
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

static stemd_status start_ffmpeg(sd_encoder *encoder, stemd_error *error)
{
    char codec[128], arguments[512];
    sd_format_arguments(encoder->format, &encoder->audio, codec, sizeof codec);
    /* Without -bitexact, Ogg streams get a random serial number. */
    snprintf(arguments, sizeof arguments,
             "-guess_layout_max 0 -f wav -i pipe:0 -af volume=%.17g -bitexact -threads 1 %s -y %s",
             encoder->gain, codec, SD_FFMPEG_OUTPUT);
    lseek(encoder->source, 0, SEEK_SET);
    sd_ffmpeg_task task = {.arguments = arguments,
                           .input = encoder->source,
                           .output = encoder->target,
                           .audio_seconds = duration(encoder)};
    encoder->stage = SD_ENCODER_RUNNING;
    return sd_ffmpeg_start(&encoder->ffmpeg, &task, error);
}

/* Our own stem is never the user's bad input. */
static stemd_status as_own_fault(stemd_status status, stemd_error *error)
{
    return status == STEMD_ERR_INPUT ? (error->status = STEMD_ERR_IO) : status;
}

static stemd_status await_ffmpeg(sd_encoder *encoder, stemd_error *error)
{
    /* It reads through our descriptor, so the offset shows how far it is. */
    encoder->fraction =
        (double)lseek(encoder->source, 0, SEEK_CUR) / (double)encoder->source_file.size;
    if (!sd_ffmpeg_poll(&encoder->ffmpeg, 0))
        return STEMD_OK;
    stemd_status status = sd_ffmpeg_wait(&encoder->ffmpeg, error);
    if (encoder->ffmpeg.log.write_failed) {
        errno = ENOSPC; /* the file is open and ours, so nothing else makes a write fail */
        return sd_write_failed(error);
    }
    SD_TRY(status);
    encoder->done = !encoder->format->lossy;
    if (encoder->done)
        return STEMD_OK;
    sd_file encoded = whole_file(encoder->target);
    int rate = sd_format_rate(encoder->format, encoder->audio.rate);
    if (encoder->format->codec == SD_CODEC_MP3 &&
        !sd_mp3_state_length(&encoded, llround(duration(encoder) * rate)))
        return sd_write_failed(error);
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
                                                      : start_ffmpeg(encoder, error);
    case SD_ENCODER_PACKING:
        return pack(encoder, buffer, error);
    case SD_ENCODER_RUNNING:
        return as_own_fault(await_ffmpeg(encoder, error), error);
    default:
        return as_own_fault(measure_peak(encoder, buffer, error), error);
    }
}

void sd_encoder_reset(sd_encoder *encoder)
{
    sd_ffmpeg_stop(&encoder->ffmpeg);
    sd_decoder_close(&encoder->check);
    *encoder = (sd_encoder){0};
}
