#include "core/audio/decoder.h"
#include "core/audio/wav.h"

#include <stdlib.h>

enum { WAV_MPEG = 0x50, WAV_MP3 = 0x55 };

typedef struct {
    sd_wav wav;
    uint8_t bytes[1 << 16];
} wav_state;

static stemd_status read_wav(sd_decoder *decoder, float *samples, size_t frames, size_t *got,
                             stemd_error *error)
{
    wav_state *state = decoder->state;
    const sd_wav_format *format = &state->wav.format;
    size_t size = format->sample_bytes, per_read = sizeof state->bytes / size;
    uint64_t start = state->wav.data_offset + decoder->position * sd_wav_frame_bytes(format);
    *got = SD_MIN(frames, (size_t)(decoder->expected_frames - decoder->position));
    for (size_t done = 0, total = *got * format->channels; done < total; done += per_read) {
        size_t count = SD_MIN(per_read, total - done);
        if (!sd_file_read(&decoder->file, start + done * size, state->bytes, count * size))
            return stemd_fail(error, STEMD_ERR_IO, "cannot read all of %s", decoder->name);
        sd_wav_unpack(format, state->bytes, count, samples + done);
    }
    return STEMD_OK;
}

stemd_status sd_decode_wav(sd_decoder *decoder, stemd_error *error)
{
    sd_wav wav;
    const char *fault = sd_wav_inspect(&decoder->file, decoder->container.start, &wav);
    if (fault)
        return stemd_fail(error, STEMD_ERR_INPUT, "%s cannot be read: %s", decoder->name, fault);
    decoder->cut_short = wav.cut_short;
    if (!sd_wav_is_plain(&wav.format)) {
        bool is_mpeg = wav.format.encoding == WAV_MPEG || wav.format.encoding == WAV_MP3;
        decoder->container.decoder = is_mpeg ? SD_BY_FFMPEG : SD_BY_SNDFILE;
        return STEMD_OK;
    }
    wav_state *state = malloc(sizeof *state);
    if (!state)
        return sd_out_of_memory(error);
    state->wav = wav;
    decoder->rate = wav.format.rate;
    decoder->channels = wav.format.channels;
    decoder->channel_mask = wav.format.channel_mask;
    decoder->expected_frames = (int64_t)(wav.data_bytes / sd_wav_frame_bytes(&wav.format));
    decoder->stale_header = wav.stale_header;
    decoder->state = state;
    decoder->read = read_wav;
    decoder->close = free;
    return STEMD_OK;
}
