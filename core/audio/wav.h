/* WAV, BWF and RF64 with uncompressed samples. Libraries misread padded samples, and take an
 * unfinished header at its word. */
#ifndef SD_WAV_H
#define SD_WAV_H

#include "core/audio/bytes.h"
#include "core/audio/tags.h"

enum { SD_WAV_INTEGER = 1, SD_WAV_FLOAT = 3, SD_WAV_EXTENSIBLE = 0xfffe };
enum { SD_WAV_BEXT, SD_WAV_IXML, SD_WAV_INFO, SD_WAV_TAG_CHUNKS };
/* With all the tags that a stem may have. */
enum {
    SD_WAV_HEADER_MAX =
        1024 + SD_IXML_SIZE + 200 * STEMD_MAX_MICROPHONES + (SD_TAG_SIZE + 10) * SD_TAG_COUNT
};

typedef struct {
    int encoding; /* the WAVE format tag */
    int rate;
    int channels;
    int sample_bytes;
    int shift; /* how many bits below the top of its container an integer sample sits */
    uint32_t channel_mask;
} sd_wav_format;

typedef struct {
    sd_wav_format format;
    uint64_t data_offset;
    uint64_t data_bytes; /* those that are really in the file */
    bool cut_short;      /* the header promises more */
    bool stale_header;   /* the header promises less: the recorder never finished the file */
    uint64_t next_file;  /* where another WAV file follows this one, or 0 */
    struct {
        uint64_t offset, bytes;
    } tag_chunks[SD_WAV_TAG_CHUNKS];
} sd_wav;

static inline size_t sd_wav_frame_bytes(const sd_wav_format *format)
{
    return (size_t)format->channels * format->sample_bytes;
}

/* Whether the file is a WAV, which begins at *start, after any ID3 tags. */
bool sd_wav_find(const sd_file *file, uint64_t *start);

/* Finds the samples of the WAV file that begins at `start`. Returns nullptr, or what is wrong. */
const char *sd_wav_inspect(const sd_file *file, uint64_t start, sd_wav *wav);

void sd_wav_read_tags(const sd_file *file, const sd_wav *wav, stemd_tags *tags);
/* Returns the end of the chunks. */
uint8_t *sd_wav_put_tags(uint8_t *at, const stemd_tags *tags, const sd_wav_format *format);

/* Whether sd_wav_unpack can convert the samples. */
bool sd_wav_is_plain(const sd_wav_format *format);

/* Builds a header and returns its size. With `may_grow` the size does not depend on `frames`.
 * `tags` may be nullptr. */
size_t sd_wav_header(const sd_wav_format *format, const stemd_tags *tags, uint64_t frames,
                     bool may_grow, uint8_t header[SD_WAV_HEADER_MAX]);

void sd_wav_unpack(const sd_wav_format *format, const uint8_t *bytes, size_t count, float *samples);

/* Scales by `gain` and rounds to 16-bit or 24-bit integers, which saturate. `bytes` may be
 * the memory of `samples`. */
void sd_wav_pack(const sd_wav_format *format, const float *samples, size_t count, double gain,
                 uint8_t *bytes);

#endif
