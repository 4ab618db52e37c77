#include "core/audio/wav.h"

enum {
    CHUNK_HEADER = 8,
    FORMAT_SIZE = 40,
    MAX_CHUNKS = 1000,
    MAX_TRAILING_JUNK = 1 << 16, /* more than this after the stated end is taken for audio */
};

static bool is_wav(const sd_file *file, uint64_t at)
{
    uint8_t head[12];
    return sd_file_read(file, at, head, sizeof head) && sd_has_tag(head + 8, "WAVE") &&
           (sd_has_tag(head, "RIFF") || sd_has_tag(head, "RF64") || sd_has_tag(head, "BW64"));
}

bool sd_wav_find(const sd_file *file, uint64_t *start)
{
    enum { MAX_ID3_TAGS = 16 };
    uint8_t header[10];
    *start = 0;
    for (int tag = 0; tag < MAX_ID3_TAGS && sd_file_read(file, *start, header, sizeof header) &&
                      sd_has_tag(header, "ID3");
         tag++) {
        uint64_t size = 0;
        for (int i = 6; i < 10; i++)
            size = size << 7 | (header[i] & 0x7f);
        bool has_footer = header[5] & 0x10;
        *start += sizeof header * (1 + has_footer) + size;
    }
    return is_wav(file, *start);
}

/* False if the chunk is too short. */
static bool parse_format(const uint8_t *chunk, size_t size, sd_wav_format *format)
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
    return sd_has_tag(header, "APETAGEX") || is_wav(file, offset) ||
           sd_little_endian(header + 4, 4) <= file->size - offset - CHUNK_HEADER;
}

/* A chunk of odd size is padded with a zero, unless its writer forgot. */
static uint64_t chunk_end(const sd_file *file, uint64_t start, uint64_t size)
{
    uint8_t next;
    uint64_t end = start + size;
    return end + (size & 1 && sd_file_read(file, end, &next, 1) &&
                  (next == 0 || !is_metadata(file, end)));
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

/* Notes where the tags are among the chunks from `at` on, and where another file begins. */
static void find_tags(const sd_file *file, uint64_t at, sd_wav *wav)
{
    uint8_t header[CHUNK_HEADER + 4];
    for (int chunk = 0; chunk < MAX_CHUNKS && sd_file_read(file, at, header, sizeof header);
         chunk++) {
        if (at > wav->data_offset && is_wav(file, at)) {
            wav->next_file = at;
            return;
        }
        at += CHUNK_HEADER;
        uint64_t size = at == wav->data_offset ? wav->data_bytes : sd_little_endian(header + 4, 4);
        int kind = sd_has_tag(header, "bext")   ? SD_WAV_BEXT
                   : sd_has_tag(header, "iXML") ? SD_WAV_IXML
                   : sd_has_tag(header, "LIST") && sd_has_tag(header + CHUNK_HEADER, "INFO")
                       ? SD_WAV_INFO
                       : -1;
        if (kind >= 0) {
            wav->tag_chunks[kind].offset = at;
            wav->tag_chunks[kind].bytes = size;
        }
        at = chunk_end(file, at, size);
    }
}

const char *sd_wav_inspect(const sd_file *file, uint64_t start, sd_wav *wav)
{
    *wav = (sd_wav){};
    uint8_t header[CHUNK_HEADER], format[FORMAT_SIZE] = {}, sizes[16] = {};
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
            has_format =
                sd_file_read(file, at, format, count) && parse_format(format, count, &wav->format);
        } else if (sd_has_tag(header, "data")) {
            wav->data_offset = at;
            data_size = size;
        }
        at = chunk_end(file, at, size);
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
    find_tags(file, start + 12, wav);
    if (is_padded(format, &wav->format))
        wav->format.shift = padded_sample_shift(file, wav);
    return nullptr;
}
