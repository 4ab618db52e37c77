#include "core/audio/decoder.h"
#include "core/audio/wav.h"

#include <stdlib.h>

/* Files that were joined with cat are read one after another. */
enum { MAX_PARTS = 1000 };

typedef struct {
    sd_wav first, part;
    uint64_t used; /* bytes of the part's samples */
    uint8_t bytes[1 << 16];
} wav_state;

static int64_t frames_of(const sd_wav *wav)
{
    return (int64_t)(wav->data_bytes / sd_wav_frame_bytes(&wav->format));
}

/* Moves on to the file that follows `part`, if it is one of the same rate and channels. */
static bool next_part(sd_decoder *decoder, sd_wav *part)
{
    sd_wav next;
    if (!part->next_file || sd_wav_inspect(&decoder->file, part->next_file, &next))
        return false;
    bool fits = sd_wav_is_plain(&next.format) && next.format.rate == part->format.rate &&
                next.format.channels == part->format.channels;
    if (fits)
        *part = next;
    return fits;
}

static stemd_status read_wav(sd_decoder *decoder, float *samples, size_t frames, size_t *got,
                             stemd_error *error)
{
    wav_state *state = decoder->state;
    const sd_wav_format *format = &state->part.format;
    frames = SD_MIN(frames, (size_t)(decoder->expected_frames - decoder->position));
    while (*got < frames) {
        size_t frame_bytes = sd_wav_frame_bytes(format);
        size_t room = SD_MIN(sizeof state->bytes, state->part.data_bytes - state->used);
        size_t count = SD_MIN(frames - *got, room / frame_bytes);
        if (!count && next_part(decoder, &state->part)) {
            state->used = 0;
            continue;
        }
        if (!count || !sd_file_read(&decoder->file, state->part.data_offset + state->used,
                                    state->bytes, count * frame_bytes))
            return stemd_fail(error, STEMD_ERR_IO, "cannot read all of %s", decoder->name);
        sd_wav_unpack(format, state->bytes, count * format->channels,
                      samples + *got * format->channels);
        state->used += count * frame_bytes;
        *got += count;
    }
    return STEMD_OK;
}

static stemd_status rewind_wav(sd_decoder *decoder, stemd_error *)
{
    wav_state *state = decoder->state;
    state->part = state->first;
    state->used = 0;
    return STEMD_OK;
}

stemd_status sd_decode_wav(sd_decoder *decoder, uint64_t start, stemd_error *error)
{
    sd_wav wav;
    const char *fault = sd_wav_inspect(&decoder->file, start, &wav);
    if (fault)
        return stemd_fail(error, STEMD_ERR_INPUT, "%s cannot be read: %s", decoder->name, fault);
    sd_wav_read_tags(&decoder->file, &wav, &decoder->tags);
    decoder->faults = wav.cut_short ? SD_CUT_SHORT : 0;
    if (!sd_wav_is_plain(&wav.format) || decoder->track > 1)
        return STEMD_OK;
    wav_state *state = malloc(sizeof *state);
    if (!state)
        return sd_out_of_memory(error);
    state->first = wav;
    decoder->rate = wav.format.rate;
    decoder->channels = wav.format.channels;
    decoder->channel_mask = wav.format.channel_mask;
    decoder->track = decoder->tracks = 1;
    decoder->state = state;
    decoder->read = read_wav;
    decoder->rewind = rewind_wav;
    decoder->close = free;
    decoder->expected_frames = frames_of(&wav);
    for (int parts = 1; parts < MAX_PARTS && next_part(decoder, &wav); parts++)
        decoder->expected_frames += frames_of(&wav);
    decoder->faults |=
        (wav.cut_short ? SD_CUT_SHORT : 0) | (wav.stale_header ? SD_STALE_HEADER : 0);
    if (wav.next_file)
        return stemd_fail(error, STEMD_ERR_INPUT,
                          "%s is several WAV files end to end, which differ in rate or channels or "
                          "are damaged; separate them one by one",
                          decoder->name);
    return rewind_wav(decoder, error);
}
