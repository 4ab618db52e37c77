#include "core/audio/decoder.h"

stemd_status sd_decoder_open(sd_decoder *decoder, stemd_error *error)
{
    if (decoder->file.size == 0)
        return stemd_fail(error, STEMD_ERR_INPUT, "%s is empty", decoder->name);
    decoder->container = sd_container_inspect(&decoder->file);
    decoder->cut_short = decoder->container.cut_short;
    if (decoder->container.decoder == SD_BY_WAV)
        SD_TRY(sd_decode_wav(decoder, error));
    if (decoder->container.decoder == SD_BY_SNDFILE)
        SD_TRY(sd_decode_sndfile(decoder, error));
    return decoder->read ? STEMD_OK : sd_decode_ffmpeg(decoder, error);
}

stemd_status sd_decoder_read(sd_decoder *decoder, float *samples, size_t frames, size_t *got,
                             stemd_error *error)
{
    *got = 0;
    if (decoder->ended)
        return STEMD_OK;
    SD_TRY(decoder->read(decoder, samples, frames, got, error));
    decoder->position += (int64_t)*got;
    decoder->ended = *got < frames;
    if (decoder->ended && decoder->position < decoder->container.stated_frames)
        decoder->cut_short = true;
    return STEMD_OK;
}

void sd_decoder_close(sd_decoder *decoder)
{
    if (decoder->close)
        decoder->close(decoder->state);
    decoder->close = NULL;
    decoder->read = NULL;
}
