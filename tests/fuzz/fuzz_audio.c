/* The whole reader for the WAV files that it decodes itself, and their tags on the way to a stem.
 */
#include "tests/fuzz/fuzz.h"

#include "core/audio/wav.h"

#include <math.h>

enum { BLOCK = 1000 };

static void read_all(const char *path, size_t copies, int64_t least)
{
    stemd_input inputs[] = {{.path = path}, {.path = path}};
    stemd_reader reader;
    stemd_error error;
    if (stemd_reader_open(inputs, copies, nullptr, &reader, &error) != STEMD_OK)
        return;
    static float samples[STEMD_MAX_CHANNELS][BLOCK];
    float *channels[STEMD_MAX_CHANNELS];
    for (int c = 0; c < STEMD_MAX_CHANNELS; c++)
        channels[c] = samples[c];
    static uint8_t header[SD_WAV_HEADER_MAX];
    sd_wav_format format = {.encoding = SD_WAV_FLOAT,
                            .rate = reader.rate,
                            .channels = reader.channels,
                            .sample_bytes = 4};
    sd_wav_header(&format, reader.tags[0], 0, true, header);
    int64_t frames = reader.expected_frames;
    assert(frames >= least - 1);
    stemd_warnings warnings = {};
    for (size_t got = BLOCK; got == BLOCK; frames -= (int64_t)got) {
        stemd_status status = reader.read(reader.state, channels, BLOCK, &got, &warnings, &error);
        assert(status == STEMD_OK);
        for (size_t i = 0; i < got * reader.channels; i++)
            assert(isfinite(samples[i / got][i % got]));
    }
    assert(frames == 0);
    stemd_reader_close(&reader);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const fuzz_file *input = fuzz_as_file(data, size);
    sd_file file = {input->descriptor, size};
    uint64_t start;
    sd_wav wav;
    if (!sd_wav_find(&file, &start) || sd_wav_inspect(&file, start, &wav))
        return 0;
    assert(wav.data_offset <= size && wav.data_bytes <= size - wav.data_offset);
    if (sd_wav_is_plain(&wav.format))
        read_all(input->path, 1 + size % 2,
                 (int64_t)(wav.data_bytes / sd_wav_frame_bytes(&wav.format)));
    return 0;
}
