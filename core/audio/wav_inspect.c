#include "core/audio/wav.h"

enum {
    CHUNK_HEADER = 8,
    FORMAT_SIZE = 40,
    MAX_CHUNKS = 1000,
    MAX_TRAILING_JUNK = 1 << 16, /* more than this after the stated end is taken for audio */
};

bool sd_wav_parse_format(const uint8_t *chunk, size_t size, sd_wav_format *format)
{
    if (size < 16)
        return false;
    *format = (sd_wav_format){
        .encoding = (int)sd_little_endian(chunk, 2),
        .channels = (int)sd_little_endian(chunk + 2, 2),
        .rate = (int)SD_MIN(sd_little_endian(chunk + 4, 4), INT32_MAX),
        .sample_bytes = ((int)sd_little_endian(chunk + 14, 2) + 7) / 8,
    };
    int frame_bytes = (int)sd_little_endian(chunk + 12, 2);
    int valid_bytes = format->sample_bytes;
    if (format->encoding == SD_WAV_EXTENSIBLE && size >= FORMAT_SIZE) {
        valid_bytes = ((int)sd_little_endian(chunk + 18, 2) + 7) / 8;
        format->channel_mask = (uint32_t)sd_little_endian(chunk + 20, 4);
        format->encoding = (int)sd_little_endian(chunk + 24, 2);
    }
    if (format->encoding == SD_WAV_INTEGER && valid_bytes == 3 &&
        frame_bytes == 4 * format->channels) {
        /* A first guess, which padded_sample_shift checks against the samples. */
        format->shift = format->sample_bytes == 3 ? 8 : 0;
        format->sample_bytes = 4;
    }
    return true;
}

bool sd_wav_is_plain(const sd_wav_format *format)
{
    int bytes = format->sample_bytes;
    if (format->encoding == SD_WAV_FLOAT)
        return bytes == 4 || bytes == 8;
    return format->encoding == SD_WAV_INTEGER && ((bytes >= 1 && bytes <= 4) || bytes == 8);
}

/* The standard puts 24 bits at the top of four bytes, ALSA and others at the bottom, and the
 * header does not tell which. At the top, the low byte is zero; at the bottom, the high byte holds
 * no more than a sign. */
static int padded_sample_shift(const sd_file *file, const sd_wav *wav)
{
    enum { ENOUGH_EVIDENCE = 1 << 20 };
    uint8_t block[1 << 14];
    size_t low_bytes_used = 0;
    for (uint64_t at = 0; at < wav->data_bytes && low_bytes_used < ENOUGH_EVIDENCE;
         at += sizeof block) {
        size_t count = SD_MIN(sizeof block, wav->data_bytes - at);
        sd_file_read(file, wav->data_offset + at, block, count);
        for (size_t i = 0; i + 4 <= count; i += 4) {
            if (block[i + 3] != 0 && block[i + 3] != 0xff)
                return 0;
            low_bytes_used += block[i] != 0;
        }
    }
    return low_bytes_used ? 8 : wav->format.shift;
}

static bool is_padded(const uint8_t *chunk, const sd_wav_format *format)
{
    bool extensible = sd_little_endian(chunk, 2) == SD_WAV_EXTENSIBLE;
    return format->encoding == SD_WAV_INTEGER && format->sample_bytes == 4 &&
           (format->shift || (extensible && sd_little_endian(chunk + 18, 2) == 24));
}

/* Whether a chunk or a tag begins at `offset`, as opposed to samples. */
static bool is_metadata(const sd_file *file, uint64_t offset)
{
    uint8_t header[CHUNK_HEADER];
    if (!sd_file_read(file, offset, header, sizeof header))
        return false;
    for (int i = 0; i < 4; i++)
        if (header[i] < ' ' || header[i] > '~')
            return sd_has_tag(header, "ID3");
    return sd_has_tag(header, "APETAGEX") ||
           sd_little_endian(header + 4, 4) <= file->size - offset - CHUNK_HEADER;
}

/* What programs that write to a pipe put in place of a length: about 2^31, or 2^32 - 1. */
static bool is_placeholder(uint64_t size)
{
    return (size >= 0x7ffe0000 && size <= 0x80000100) || (size >= 0xffffff00 && size <= UINT32_MAX);
}

static void measure_data(const sd_file *file, uint64_t stated, uint64_t riff_end, sd_wav *wav)
{
    uint64_t present = file->size - wav->data_offset;
    wav->data_bytes = present;
    if (stated > present) {
        wav->cut_short = !is_placeholder(stated);
        return;
    }
    /* Past 4 GB, some programs let both 32-bit sizes wrap around. */
    if (file->size > riff_end && (uint32_t)(file->size - riff_end) == 0 &&
        file->size - riff_end <= present - stated) {
        stated += file->size - riff_end;
        riff_end = file->size;
    }
    uint64_t end = wav->data_offset + stated;
    bool metadata_follows = is_metadata(file, end + (stated & 1)) || is_metadata(file, end);
    if (!metadata_follows && (stated == 0 || is_placeholder(stated)))
        return;
    wav->stale_header =
        !metadata_follows && riff_end <= end + 1 && present - stated > MAX_TRAILING_JUNK;
    if (!wav->stale_header)
        wav->data_bytes = stated;
}

const char *sd_wav_inspect(const sd_file *file, uint64_t start, sd_wav *wav)
{
    *wav = (sd_wav){0};
    uint8_t header[CHUNK_HEADER], format[FORMAT_SIZE] = {0}, sizes[16] = {0};
    sd_file_read(file, start, header, sizeof header);
    uint64_t riff_size = sd_little_endian(header + 4, 4), data_size = 0, at = start + 12;
    bool has_format = false, is_rf64 = false;

    for (int chunk = 0; chunk < MAX_CHUNKS && !(has_format && wav->data_offset); chunk++) {
        if (!sd_file_read(file, at, header, sizeof header))
            break;
        at += CHUNK_HEADER;
        uint64_t size = sd_little_endian(header + 4, 4);
        if (sd_has_tag(header, "ds64")) {
            is_rf64 = sd_file_read(file, at, sizes, sizeof sizes);
        } else if (sd_has_tag(header, "fmt ")) {
            size_t count = SD_MIN(size, sizeof format);
            has_format = sd_file_read(file, at, format, count) &&
                         sd_wav_parse_format(format, count, &wav->format);
        } else if (sd_has_tag(header, "data")) {
            wav->data_offset = at;
            data_size = size;
        }
        at += size;
        /* A chunk of odd size is padded with a zero, unless its writer forgot. */
        if (size & 1 && sd_file_read(file, at, header, 1) &&
            (header[0] == 0 || !is_metadata(file, at)))
            at++;
    }
    if (!has_format || !wav->data_offset)
        return "its WAV header is damaged or cut short";
    if (wav->format.channels == 0)
        return "its WAV header states no channels";

    if (is_rf64) {
        riff_size = sd_little_endian(sizes, 8);
        data_size = sd_little_endian(sizes + 8, 8);
    }
    measure_data(file, data_size == UINT64_MAX ? 0 : data_size, start + CHUNK_HEADER + riff_size,
                 wav);
    if (is_padded(format, &wav->format))
        wav->format.shift = padded_sample_shift(file, wav);
    return NULL;
}
