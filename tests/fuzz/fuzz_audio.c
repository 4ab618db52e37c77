/* The container inspectors, and the whole reader for the WAV files that it decodes itself. */
#include "tests/fuzz/fuzz.h"

#include "core/audio/container.h"
#include "core/audio/wav.h"

#include <math.h>

enum { BLOCK = 1000 };

static void read_all(const char *path, size_t copies, uint64_t frames)
{
    stemd_input inputs[] = {{.path = path}, {.path = path}};
    stemd_reader reader;
    stemd_error error;
    if (stemd_reader_open(inputs, copies, NULL, &reader, &error) != STEMD_OK)
        return;
    static float samples[STEMD_MAX_CHANNELS][BLOCK];
    float *channels[STEMD_MAX_CHANNELS];
    for (int c = 0; c < STEMD_MAX_CHANNELS; c++)
        channels[c] = samples[c];
    stemd_warnings warnings = {0};
    for (size_t got = BLOCK; got == BLOCK; frames -= got) {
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
    sd_container container = sd_container_inspect(&file);
    assert(container.stated_frames >= 0 && isfinite(container.playing_seconds));

    sd_wav wav;
    if (container.decoder != SD_BY_WAV || sd_wav_inspect(&file, container.start, &wav))
        return 0;
    assert(wav.data_offset <= size && wav.data_bytes <= size - wav.data_offset);
    if (sd_wav_is_plain(&wav.format))
        read_all(input->path, 1 + size % 2, wav.data_bytes / sd_wav_frame_bytes(&wav.format));
    return 0;
}
