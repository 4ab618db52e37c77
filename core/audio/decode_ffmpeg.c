/* Whatever libsndfile does not read well: ffmpeg turns it into a stream of float WAV. */
#include "core/audio/decoder.h"
#include "core/audio/ffmpeg.h"
#include "core/audio/wav.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

/* No playlists, which would open other files, and no picture decoders. */
#define FORMATS                                                                                    \
    "aac,ac3,aiff,amr,ape,asf,au,avi,caf,eac3,flac,flv,matroska,mov,mp3,mpeg,mpegts,nistsphere,"   \
    "ogg,w64,wav,wv"
#define CODECS                                                                                     \
    "aac,aac_latm,ac3,adpcm_ima_qt,adpcm_ima_wav,adpcm_ms,alac,amrnb,amrwb,ape,dca,eac3,flac,"     \
    "mp1float,mp2,mp2float,mp3float,opus,pcm_alaw,pcm_bluray,pcm_dvd,pcm_f32be,pcm_f32le,"         \
    "pcm_f64be,pcm_f64le,pcm_mulaw,pcm_s16be,pcm_s16le,pcm_s24be,pcm_s24le,pcm_s32be,pcm_s32le,"   \
    "pcm_s8,pcm_u8,speex,vorbis,wavpack,wmalossless,wmapro,wmav1,wmav2"

static const char *describe_failure(const sd_decoder *decoder, const sd_ffmpeg_log *log)
{
    if (log->no_index)
        return "is cut short or was never finished: it lacks the index that MP4 files end with";
    if (decoder->cut_short || log->cut_short)
        return "is cut short, and what is left cannot be decoded";
    if (log->opened && log->audio_streams == 0)
        return "has no sound track";
    if (log->opened || decoder->container.demuxer || decoder->container.decoder != SD_BY_FFMPEG)
        return "cannot be decoded: it is damaged or protected, or its codec is not supported";
    return "is not audio in a supported format (WAV, FLAC, AIFF, MP3, Ogg, Opus, M4A, WebM, or "
           "the sound of a video)";
}

static stemd_status collect(sd_decoder *decoder, bool got_audio, stemd_error *error)
{
    sd_ffmpeg *ffmpeg = decoder->state;
    stemd_status status = sd_ffmpeg_wait(ffmpeg, error);
    if (status == STEMD_ERR_INPUT || (status == STEMD_OK && !got_audio))
        return stemd_fail(error, STEMD_ERR_INPUT, "%s %s", decoder->name,
                          describe_failure(decoder, &ffmpeg->log));
    decoder->cut_short |= ffmpeg->log.cut_short;
    decoder->damaged |= ffmpeg->log.damaged;
    return status;
}

static int64_t frames_in(double seconds, int rate)
{
    return llround(fmin(seconds, 1e9) * rate);
}

static stemd_status read_ffmpeg(sd_decoder *decoder, float *samples, size_t frames, size_t *got,
                                stemd_error *error)
{
    size_t frame_bytes = decoder->channels * sizeof(float), bytes;
    SD_TRY(sd_ffmpeg_read(decoder->state, samples, frames * frame_bytes, &bytes, error));
    *got = bytes / frame_bytes;
    if (*got < frames)
        SD_TRY(collect(decoder, true, error));
    int64_t length = frames_in(decoder->container.playing_seconds, decoder->rate);
    if (length > 0 && decoder->position + (int64_t)*got > length) {
        *got = (size_t)(length - decoder->position);
        decoder->damaged |= ((sd_ffmpeg *)decoder->state)->log.damaged;
    }
    return STEMD_OK;
}

/* Reads up to the first sample; format->channels stays 0 if the output ends sooner. */
static stemd_status read_header(sd_ffmpeg *ffmpeg, sd_wav_format *format, stemd_error *error)
{
    uint8_t header[12], body[256];
    size_t got;
    SD_TRY(sd_ffmpeg_read(ffmpeg, header, sizeof header, &got, error));
    for (;;) {
        SD_TRY(sd_ffmpeg_read(ffmpeg, header, 8, &got, error));
        if (got < 8 || sd_has_tag(header, "data"))
            return STEMD_OK;
        size_t size = sd_little_endian(header + 4, 4);
        SD_TRY(sd_ffmpeg_read(ffmpeg, body, SD_MIN(size, sizeof body), &got, error));
        if (sd_has_tag(header, "fmt "))
            sd_wav_parse_format(body, got, format);
    }
}

static void close_ffmpeg(void *state)
{
    sd_ffmpeg_stop(state);
    free(state);
}

stemd_status sd_decode_ffmpeg(sd_decoder *decoder, stemd_error *error)
{
    sd_ffmpeg *ffmpeg = calloc(1, sizeof *ffmpeg);
    if (!ffmpeg)
        return sd_out_of_memory(error);
    decoder->state = ffmpeg;
    decoder->close = close_ffmpeg;

    const char *demuxer = decoder->container.demuxer;
    char arguments[1536];
    snprintf(arguments, sizeof arguments,
             "-protocol_whitelist file -format_whitelist " FORMATS " -codec_whitelist " CODECS
             " -guess_layout_max 0 %s %s -i " SD_FFMPEG_INPUT
             " -map 0:a:0 -map_metadata -1 -bitexact -c:a pcm_f32le -f wav pipe:1",
             demuxer ? "-f" : "", demuxer ? demuxer : "");
    sd_ffmpeg_task task = {.arguments = arguments,
                           .input = decoder->file.descriptor,
                           .output = -1,
                           .audio_seconds = decoder->max_seconds};
    SD_TRY(sd_ffmpeg_start(ffmpeg, &task, error));
    sd_wav_format format = {0};
    SD_TRY(read_header(ffmpeg, &format, error));
    if (format.channels == 0)
        return collect(decoder, false, error);

    decoder->rate = format.rate;
    decoder->channels = format.channels;
    decoder->channel_mask = format.channel_mask;
    decoder->expected_frames = frames_in(ffmpeg->log.seconds, format.rate);
    decoder->is_estimate = ffmpeg->log.is_estimate;
    decoder->other_streams = SD_MAX(ffmpeg->log.audio_streams - 1, 0);
    decoder->read = read_ffmpeg;
    return STEMD_OK;
}
