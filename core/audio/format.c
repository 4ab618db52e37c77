#include "core/audio/format.h"

static const sd_format formats[] = {
    {.name = "wav",
     .extension = "wav",
     .codec = SD_CODEC_FLOAT,
     .sample_bytes = 4,
     .max_channels = STEMD_MAX_MICROPHONES,
     .lossy = false},
    {.name = "wav16",
     .extension = "wav",
     .codec = SD_CODEC_PCM,
     .sample_bytes = 2,
     .max_channels = STEMD_MAX_MICROPHONES,
     .lossy = false},
    {.name = "wav24",
     .extension = "wav",
     .codec = SD_CODEC_PCM,
     .sample_bytes = 3,
     .max_channels = STEMD_MAX_MICROPHONES,
     .lossy = false},
    {.name = "flac",
     .extension = "flac",
     .codec = SD_CODEC_FLAC,
     .sample_bytes = 0,
     .max_channels = STEMD_MAX_MICROPHONES,
     .lossy = false},
    {.name = "mp3",
     .extension = "mp3",
     .codec = SD_CODEC_MP3,
     .sample_bytes = 0,
     .max_channels = 2,
     .lossy = true},
    {.name = "opus",
     .extension = "opus",
     .codec = SD_CODEC_OPUS,
     .sample_bytes = 0,
     .max_channels = STEMD_MAX_MICROPHONES,
     .lossy = true},
};

const sd_format *sd_format_find(const char *name)
{
    for (size_t i = 0; i < SD_COUNT(formats); i++)
        if (strcmp(formats[i].name, name) == 0)
            return &formats[i];
    return nullptr;
}

int sd_format_rate(const sd_format *format, int rate)
{
    static const int mp3_rates[] = {8000, 11025, 12000, 16000, 22050, 24000, 32000, 44100};
    if (!format->lossy)
        return rate;
    for (size_t i = 0; format->codec == SD_CODEC_MP3 && i < SD_COUNT(mp3_rates); i++)
        if (mp3_rates[i] >= rate)
            return mp3_rates[i];
    return 48000;
}

uint32_t sd_format_channel_mask(const sd_format *format, int channels, uint32_t input_mask)
{
    enum { BACK_PAIR = 0x30, SIDE_PAIR = 0x600 };
    /* Opus knows one layout for each count, and calls its only surround pair "back". */
    static const uint32_t opus_layouts[] = {[3] = 0x7, 0x33, 0x37, 0x3f, 0x70f, 0x63f};
    if (channels <= 2 || __builtin_popcount(input_mask) != channels)
        return 0;
    if (format->codec != SD_CODEC_OPUS)
        return input_mask;
    uint32_t layout = opus_layouts[channels];
    return input_mask == layout || input_mask == (layout ^ BACK_PAIR ^ SIDE_PAIR) ? layout : 0;
}
