/* WAV headers, and samples to and from their stored form. */
#include "core/audio/wav.h"

#include <math.h>

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "samples are copied as they are stored");

static uint8_t *put(uint8_t *at, uint64_t value, int count)
{
    return mempcpy(at, &value, count);
}

static uint8_t *put_chunk(uint8_t *at, const char *tag, uint64_t size)
{
    return put(mempcpy(at, tag, 4), size, 4);
}

static uint8_t *put_format(uint8_t *at, const sd_wav_format *format)
{
    static const uint8_t guid_tail[] = {0, 0, 0, 0, 0x10, 0, 0x80, 0, 0, 0xaa, 0, 0x38, 0x9b, 0x71};
    bool extensible = format->channels > 2, integer = format->encoding == SD_WAV_INTEGER;
    at = put_chunk(at, "fmt ", extensible ? 40 : integer ? 16 : 18);
    at = put(at, extensible ? SD_WAV_EXTENSIBLE : format->encoding, 2);
    at = put(at, format->channels, 2);
    at = put(at, format->rate, 4);
    at = put(at, format->rate * sd_wav_frame_bytes(format), 4);
    at = put(at, sd_wav_frame_bytes(format), 2);
    at = put(at, 8 * format->sample_bytes, 2);
    if (!extensible)
        return integer ? at : put(at, 0, 2);
    at = put(at, 22, 2);
    at = put(at, 8 * format->sample_bytes, 2);
    at = put(at, format->channel_mask, 4);
    at = put(at, format->encoding, 2);
    return mempcpy(at, guid_tail, sizeof guid_tail);
}

/* RF64 (EBU Tech 3306) keeps its sizes in a ds64 chunk; a JUNK chunk holds the place for one. */
size_t sd_wav_header(const sd_wav_format *format, const stemd_tags *tags, uint64_t frames,
                     bool may_grow, uint8_t header[SD_WAV_HEADER_MAX])
{
    enum { SIZES_AT = 12, SIZES_LENGTH = 28 };
    uint64_t data_bytes = frames * sd_wav_frame_bytes(format);
    bool is_rf64 = data_bytes > UINT32_MAX - SD_WAV_HEADER_MAX;
    memset(header, 0, SD_WAV_HEADER_MAX);

    uint8_t *at = header + SIZES_AT;
    if (is_rf64 || may_grow)
        at = put_chunk(at, is_rf64 ? "ds64" : "JUNK", SIZES_LENGTH) + SIZES_LENGTH;
    at = put_format(at, format);
    if (format->encoding == SD_WAV_FLOAT)
        at = put(put_chunk(at, "fact", 4), is_rf64 ? UINT32_MAX : frames, 4);
    if (tags)
        at = sd_wav_put_tags(at, tags, format);
    at = put_chunk(at, "data", is_rf64 ? UINT32_MAX : data_bytes);

    size_t size = at - header;
    uint64_t riff_size = size - 8 + data_bytes + (data_bytes & 1);
    memcpy(put_chunk(header, is_rf64 ? "RF64" : "RIFF", is_rf64 ? UINT32_MAX : riff_size), "WAVE",
           4 * sizeof(char));
    if (is_rf64)
        put(put(put(header + SIZES_AT + 8, riff_size, 8), data_bytes, 8), frames, 8);
    return size;
}

/* Takes up to the top four bytes of each sample. Inlined with a constant `size` for speed. */
static inline void unpack_integers(const uint8_t *bytes, int size, int shift, size_t count,
                                   float *samples)
{
    int used = SD_MIN(size, 4);
    for (size_t i = 0; i < count; i++) {
        const uint8_t *top = bytes + (i + 1) * size - used;
        uint32_t value = 0;
#pragma GCC unroll 4
        for (int k = 0; k < used; k++)
            value |= (uint32_t)top[k] << 8 * (4 - used + k);
        samples[i] = (float)(int32_t)(value << shift) * 0x1p-31F;
    }
}

void sd_wav_unpack(const sd_wav_format *format, const uint8_t *bytes, size_t count, float *samples)
{
    int size = format->sample_bytes;
    if (format->encoding == SD_WAV_FLOAT && size == sizeof(float)) {
        memcpy(samples, bytes, count * sizeof(float));
    } else if (format->encoding == SD_WAV_FLOAT) {
        for (size_t i = 0; i < count; i++) {
            double value;
            memcpy(&value, bytes + i * sizeof value, sizeof value);
            samples[i] = (float)value;
        }
    } else if (size == 1) {
        for (size_t i = 0; i < count; i++)
            samples[i] = (float)(bytes[i] - 128) / 128;
    } else if (size == 2) {
        unpack_integers(bytes, 2, 0, count, samples);
    } else if (size == 3) {
        unpack_integers(bytes, 3, 0, count, samples);
    } else {
        unpack_integers(bytes, size, format->shift, count, samples);
    }
}

void sd_wav_pack(const sd_wav_format *format, const float *samples, size_t count, double gain,
                 uint8_t *bytes)
{
    int size = format->sample_bytes;
    long full_scale = 1L << (8 * size - 1);
    double scale = gain * (double)full_scale;
    for (size_t i = 0; i < count; i++) {
        long rounded = lrint(samples[i] * scale);
        uint32_t value = (uint32_t)SD_MAX(SD_MIN(rounded, full_scale - 1), -full_scale);
        *bytes++ = (uint8_t)value;
        *bytes++ = (uint8_t)(value >> 8);
        if (size == 3)
            *bytes++ = (uint8_t)(value >> 16);
    }
}
