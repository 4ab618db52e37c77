#include "core/audio/decoder.h"

#include <math.h>
#include <stdlib.h>

enum { CHUNK = 4096 };

typedef struct {
    sd_decoder decoders[STEMD_MAX_CHANNELS];
    size_t count;
    float chunk[CHUNK * STEMD_MAX_CHANNELS];
} file_reader;

static stemd_status read_files(void *state, float *const *channels, size_t frames, size_t *got,
                               stemd_warnings *warnings, stemd_error *error)
{
    file_reader *reader = state;
    *got = 0;
    for (size_t file = 0; file < reader->count; file++) {
        sd_decoder *decoder = &reader->decoders[file];
        int wanted = reader->count > 1 ? 1 : decoder->channels;
        for (size_t done = 0; done < frames; done += CHUNK) {
            size_t length = SD_MIN(frames - done, CHUNK), decoded;
            SD_TRY(decoder->read(decoder, reader->chunk, length, &decoded, warnings, error));
            for (int c = 0; c < wanted; c++)
                for (size_t t = 0; t < length; t++) {
                    float sample = t < decoded ? reader->chunk[t * decoder->channels + c] : 0;
                    channels[file + c][done + t] = isfinite(sample) ? sample : 0;
                }
            if (decoded)
                *got = SD_MAX(*got, done + decoded);
        }
    }
    return STEMD_OK;
}

static void close_files(void *state)
{
    file_reader *reader = state;
    for (size_t file = 0; file < reader->count; file++)
        sd_decoder_close(&reader->decoders[file]);
    free(reader);
}

stemd_status stemd_reader_open(const stemd_input *inputs, size_t count, const stemd_limits *limits,
                               stemd_reader *reader, stemd_error *error)
{
    (void)limits;
    *reader = (stemd_reader){0};
    if (count == 0 || count > STEMD_MAX_CHANNELS)
        return stemd_fail(error, STEMD_ERR_LIMIT, "give 1 to %d files", STEMD_MAX_CHANNELS);
    file_reader *files = calloc(1, sizeof *files);
    if (!files)
        return sd_out_of_memory(error);
    files->count = count;
    for (size_t file = 0; file < count; file++) {
        sd_decoder *decoder = &files->decoders[file];
        stemd_status status = sd_decoder_open(decoder, &inputs[file], error);
        if (status == STEMD_OK && decoder->channels > STEMD_MAX_CHANNELS)
            status = stemd_fail(error, STEMD_ERR_LIMIT, "%s has too many channels", decoder->name);
        if (status != STEMD_OK) {
            close_files(files);
            return status;
        }
    }
    *reader = (stemd_reader){
        .rate = files->decoders[0].rate,
        .channels = count > 1 ? (int)count : files->decoders[0].channels,
        .one_file_per_channel = count > 1,
        .expected_frames = files->decoders[0].expected_frames,
        .state = files,
        .read = read_files,
        .close = close_files,
    };
    return STEMD_OK;
}

void stemd_reader_close(stemd_reader *reader)
{
    if (reader->close)
        reader->close(reader->state);
    *reader = (stemd_reader){0};
}
