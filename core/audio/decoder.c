#include "core/audio/decoder.h"

#include "core/audio/wav.h"

stemd_status sd_decoder_open(sd_decoder *decoder, stemd_error *error)
{
    uint64_t start;
    if (decoder->file.size == 0)
        return stemd_fail(error, STEMD_ERR_INPUT, "%s is empty", decoder->name);
    if (sd_wav_find(&decoder->file, &start))
        SD_TRY(sd_decode_wav(decoder, start, error));
    return decoder->read ? STEMD_OK : sd_decode_codec(decoder, error);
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
    return STEMD_OK;
}

stemd_status sd_decoder_rewind(sd_decoder *decoder, stemd_error *error)
{
    decoder->position = decoder->ended = 0;
    return decoder->rewind(decoder, error);
}

void sd_decoder_close(sd_decoder *decoder)
{
    if (decoder->close)
        decoder->close(decoder->state);
    decoder->close = nullptr;
    decoder->read = nullptr;
}
