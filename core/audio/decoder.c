#include "core/audio/decoder.h"

#include <sndfile.h>
#include <stdio.h>
#include <string.h>

static stemd_status read_sndfile(sd_decoder *decoder, float *samples, size_t frames, size_t *got,
                                 stemd_warnings *warnings, stemd_error *error)
{
    (void)warnings, (void)error;
    *got = (size_t)sf_readf_float(decoder->state, samples, (sf_count_t)frames);
    return STEMD_OK;
}

static void close_sndfile(sd_decoder *decoder)
{
    sf_close(decoder->state);
}

stemd_status sd_decoder_open(sd_decoder *decoder, const stemd_input *input, stemd_error *error)
{
    snprintf(decoder->name, sizeof decoder->name, "%s",
             input->name ? input->name : basename(input->path));
    SF_INFO info = {0};
    decoder->state = sf_open(input->path, SFM_READ, &info);
    if (!decoder->state)
        return stemd_fail(error, STEMD_ERR_INPUT, "%s is not a readable audio file", decoder->name);
    decoder->rate = info.samplerate;
    decoder->channels = info.channels;
    decoder->expected_frames = info.frames == SF_COUNT_MAX ? 0 : info.frames;
    decoder->read = read_sndfile;
    decoder->close = close_sndfile;
    return STEMD_OK;
}

void sd_decoder_close(sd_decoder *decoder)
{
    if (decoder->close)
        decoder->close(decoder);
    decoder->close = NULL;
}
