/* The formats that stems can be written in. */
#ifndef SD_FORMAT_H
#define SD_FORMAT_H

#include "core/audio/wav.h"

typedef enum { SD_CODEC_FLOAT, SD_CODEC_PCM, SD_CODEC_FLAC, SD_CODEC_MP3, SD_CODEC_OPUS } sd_codec;

typedef struct {
    const char *name; /* the value of the `format` option */
    const char *extension;
    sd_codec codec;
    int sample_bytes; /* of WAV formats */
    int max_channels;
    bool lossy;
} sd_format;

/* nullptr for an unknown name. */
const sd_format *sd_format_find(const char *name);

/* The rate at which `format` stores audio of `rate`. */
int sd_format_rate(const sd_format *format, int rate);

/* The speaker positions that `format` can state for a stem, given the input's. */
uint32_t sd_format_channel_mask(const sd_format *format, int channels, uint32_t input_mask);

#endif
