/* The Xing, Info or VBRI header that an encoder puts in an MP3 file's first frame. */
#include "core/audio/container.h"

enum {
    MAX_PADDING = 4096, /* zeros that taggers leave between their tag and the first frame */
    FRAME_PREFIX = 64,
    VBRI_AT = 36,
    HAS_FRAME_COUNT = 1,
    HAS_BYTE_COUNT = 2,
};

static bool is_layer3_header(const uint8_t *frame)
{
    int version = frame[1] >> 3 & 3, bit_rate = frame[2] >> 4, sample_rate = frame[2] >> 2 & 3;
    return frame[0] == 0xff && (frame[1] & 0xe6) == 0xe2 && version != 1 && bit_rate != 0 &&
           bit_rate != 15 && sample_rate != 3;
}

static uint64_t stated_bytes(const uint8_t *frame)
{
    if (sd_has_tag(frame + VBRI_AT, "VBRI"))
        return sd_big_endian(frame + VBRI_AT + 10, 4);
    bool mpeg1 = frame[1] & 8, mono = frame[3] >> 6 == 3;
    static const int side_information[2][2] = {{17, 9}, {32, 17}};
    const uint8_t *xing = frame + 4 + side_information[mpeg1][mono];
    if ((!sd_has_tag(xing, "Xing") && !sd_has_tag(xing, "Info")) || !(xing[7] & HAS_BYTE_COUNT))
        return 0;
    return sd_big_endian(xing + (xing[7] & HAS_FRAME_COUNT ? 12 : 8), 4);
}

void sd_mp3_inspect(const sd_file *file, sd_container *container)
{
    uint8_t bytes[MAX_PADDING + FRAME_PREFIX];
    sd_file_read(file, container->start, bytes, sizeof bytes);
    size_t padding = 0;
    while (padding < MAX_PADDING && bytes[padding] == 0)
        padding++;
    if (!is_layer3_header(bytes + padding))
        return;
    /* ffmpeg's own probe wants several frames, or a name that ends in .mp3. */
    container->demuxer = "mp3";
    /* Some encoders count their tags too, so compare with the whole file. */
    container->cut_short = stated_bytes(bytes + padding) > file->size;
}
