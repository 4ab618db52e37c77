#include "core/audio/container.h"

enum { MAX_ID3_TAGS = 16, MAX_CAF_CHUNKS = 1000 };

static uint64_t skip_id3_tags(const sd_file *file)
{
    uint64_t at = 0;
    uint8_t header[10];
    for (int tag = 0; tag < MAX_ID3_TAGS; tag++) {
        if (!sd_file_read(file, at, header, sizeof header) || !sd_has_tag(header, "ID3"))
            break;
        uint64_t size = 0;
        for (int i = 6; i < 10; i++)
            size = size << 7 | (header[i] & 0x7f);
        bool has_footer = header[5] & 0x10;
        at += sizeof header * (1 + has_footer) + size;
    }
    return at;
}

/* Sizes from about 2^31 up stand for "unknown" in files that were written to a pipe. */
static bool exceeds(uint64_t stated, uint64_t present)
{
    return stated > present + 1 && stated < 0x7e000000;
}

static bool caf_is_cut(const sd_file *file, uint64_t at)
{
    uint8_t header[12];
    for (int chunk = 0; chunk < MAX_CAF_CHUNKS; chunk++) {
        if (!sd_file_read(file, at, header, sizeof header))
            break;
        at += sizeof header;
        uint64_t size = sd_big_endian(header + 4, 8);
        if (size > file->size - at)
            return size != UINT64_MAX;
        at += size;
    }
    return false;
}

/* Looks at the last page. Live recorders set no end-of-stream flag, so only a page that is itself
 * incomplete shows a cut. A serial number unlike the first page's means chained or interleaved
 * streams, of which libsndfile would read just one. */
static void inspect_ogg(const sd_file *file, const uint8_t *first_page, sd_container *container)
{
    enum { HEADER = 27, SERIAL_AT = 14, MAX_PAGE = HEADER + 255 + 255 * 255 };
    uint8_t tail[MAX_PAGE + HEADER];
    size_t size = SD_MIN(sizeof tail, file->size);
    sd_file_read(file, file->size - size, tail, size);
    for (size_t at = size - SD_MIN(size, HEADER) + 1; size >= HEADER && at-- > 0;) {
        const uint8_t *page = tail + at;
        if (!sd_has_tag(page, "OggS") || page[4] != 0)
            continue;
        size_t segments = page[HEADER - 1], end = at + HEADER + segments;
        for (size_t i = 0; i < segments && at + HEADER + i < size; i++)
            end += page[HEADER + i];
        bool is_last = page[5] & 4;
        container->cut_short = end > size || (end < size && !is_last);
        if (memcmp(page + SERIAL_AT, first_page + SERIAL_AT, 4) != 0)
            container->decoder = SD_BY_FFMPEG;
        return;
    }
}

static bool is_mp4(const uint8_t *head)
{
    static const char *const first_boxes[] = {"ftyp", "moov", "mdat", "wide", "free", "skip"};
    for (size_t i = 0; i < SD_COUNT(first_boxes); i++)
        if (sd_has_tag(head + 4, first_boxes[i]))
            return true;
    return false;
}

sd_container sd_container_inspect(const sd_file *file)
{
    sd_container container = {.decoder = SD_BY_SNDFILE, .start = skip_id3_tags(file)};
    uint8_t head[32];
    sd_file_read(file, container.start, head, sizeof head);
    uint64_t present = file->size - SD_MIN(container.start, file->size);

    if (sd_has_tag(head + 8, "WAVE") &&
        (sd_has_tag(head, "RIFF") || sd_has_tag(head, "RF64") || sd_has_tag(head, "BW64"))) {
        container.decoder = SD_BY_WAV;
    } else if (sd_has_tag(head, "fLaC")) {
        container.stated_frames = (int64_t)(sd_big_endian(head + 21, 5) & 0xfffffffff);
    } else if (sd_has_tag(head, "OggS")) {
        inspect_ogg(file, head, &container);
    } else if (sd_has_tag(head, "FORM") || sd_has_tag(head, "RIFX")) {
        container.cut_short = exceeds(8 + sd_big_endian(head + 4, 4), present);
    } else if (sd_has_tag(head, ".snd")) {
        container.cut_short =
            exceeds(sd_big_endian(head + 4, 4) + sd_big_endian(head + 8, 4), present);
    } else if (sd_has_tag(head, "riff")) { /* Wave64 */
        uint64_t stated = sd_little_endian(head + 16, 8);
        container.cut_short = stated > present && stated < INT64_MAX / 2;
    } else if (sd_has_tag(head, "caff")) {
        container.cut_short = caf_is_cut(file, container.start + 8);
    } else if (!sd_has_tag(head, "NIST_1A")) {
        container.decoder = SD_BY_FFMPEG;
        if (is_mp4(head))
            sd_mp4_inspect(file, &container);
        else if (sd_has_tag(head, "RIFF")) /* AVI */
            container.cut_short = exceeds(8 + sd_little_endian(head + 4, 4), present);
        else
            sd_mp3_inspect(file, &container);
    }
    return container;
}
