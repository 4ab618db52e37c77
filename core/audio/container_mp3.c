/* An MP3 file's length, by the Xing, Info or VBRI header that an encoder may put in its first
 * frame, and by its last frame. */
#include "core/audio/container.h"

#include <unistd.h>

enum {
    MAX_PADDING = 4096, /* zeros that taggers leave between their tag and the first frame */
    FRAME_PREFIX = 64,
    VBRI_AT = 36,
    HAS_FRAME_COUNT = 1,
    HAS_BYTE_COUNT = 2,
    ID3V1_SIZE = 128,
    TAIL_SIZE = 8192, /* at least five frames */
    CONVINCING_RUN = 3,
};

/* The size of the Layer III frame with this header, or 0 if it is not one. */
static size_t frame_size(const uint8_t *header)
{
    enum { MPEG2 = 2, MPEG1 = 3 };
    static const int kbps[2][16] = {
        {0, 8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160},
        {0, 32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320}};
    static const int rates[4][4] = {
        {11025, 12000, 8000}, [MPEG2] = {22050, 24000, 16000}, [MPEG1] = {44100, 48000, 32000}};
    int version = header[1] >> 3 & 3, padding = header[2] >> 1 & 1;
    int bit_rate = 1000 * kbps[version == MPEG1][header[2] >> 4];
    int rate = rates[version][header[2] >> 2 & 3];
    if (header[0] != 0xff || (header[1] & 0xe6) != 0xe2 || !bit_rate || !rate)
        return 0;
    return (version == MPEG1 ? 144 : 72) * bit_rate / rate + padding;
}

/* The Xing or Info header comes after the frame's side information. */
static size_t xing_offset(const uint8_t *frame)
{
    static const size_t side_information[2][2] = {{17, 9}, {32, 17}};
    bool mpeg1 = frame[1] & 8, mono = frame[3] >> 6 == 3;
    return 4 + side_information[mpeg1][mono];
}

static uint64_t stated_bytes(const uint8_t *frame)
{
    if (sd_has_tag(frame + VBRI_AT, "VBRI"))
        return sd_big_endian(frame + VBRI_AT + 10, 4);
    const uint8_t *xing = frame + xing_offset(frame);
    if ((!sd_has_tag(xing, "Xing") && !sd_has_tag(xing, "Info")) || !(xing[7] & HAS_BYTE_COUNT))
        return 0;
    return sd_big_endian(xing + (xing[7] & HAS_FRAME_COUNT ? 12 : 8), 4);
}

/* Follows the first run of frames in the file's tail, to see if it overshoots the end. */
static bool ends_inside_frame(const sd_file *file, uint64_t start)
{
    uint8_t tail[TAIL_SIZE];
    size_t size = SD_MIN(sizeof tail, file->size - start);
    sd_file_read(file, file->size - size, tail, size);
    if (size >= ID3V1_SIZE && sd_has_tag(tail + size - ID3V1_SIZE, "TAG"))
        size -= ID3V1_SIZE;
    for (size_t first = 0; first < size; first++) {
        size_t at = first, run = 0;
        for (; at + 4 <= size && frame_size(tail + at); run++)
            at += frame_size(tail + at);
        if (run >= CONVINCING_RUN)
            return at > size;
    }
    return false;
}

void sd_mp3_inspect(const sd_file *file, sd_container *container)
{
    uint8_t bytes[MAX_PADDING + FRAME_PREFIX];
    sd_file_read(file, container->start, bytes, sizeof bytes);
    size_t padding = 0;
    while (padding < MAX_PADDING && bytes[padding] == 0)
        padding++;
    if (!frame_size(bytes + padding))
        return;
    /* ffmpeg's own probe wants several frames, or a name that ends in .mp3. */
    container->demuxer = "mp3";
    /* Some encoders count their tags too, so compare with the whole file. */
    container->cut_short =
        stated_bytes(bytes + padding) > file->size || ends_inside_frame(file, container->start);
}

static uint16_t crc16(const uint8_t *bytes, size_t count)
{
    uint16_t crc = 0;
    for (size_t i = 0; i < count; i++) {
        crc ^= bytes[i];
        for (int bit = 0; bit < 8; bit++)
            crc = crc >> 1 ^ (crc & 1 ? 0xa001 : 0);
    }
    return crc;
}

bool sd_mp3_state_length(const sd_file *file, uint64_t frames)
{
    enum { COUNT_AT = 8, DELAY_AT = 141, CRC_AT = 154, LAME_HEADER_END = 36 + 156 };
    uint8_t frame[LAME_HEADER_END];
    if (!sd_file_read(file, 0, frame, sizeof frame))
        return false;
    uint8_t *xing = frame + xing_offset(frame), *gaps = xing + DELAY_AT;
    uint64_t coded = sd_big_endian(xing + COUNT_AT, 4) * (frame[1] & 8 ? 1152 : 576);
    uint64_t padding = coded - (sd_big_endian(gaps, 2) >> 4) - frames;
    if (!sd_has_tag(xing, "Info") || padding > 0xfff) /* Not laid out as we know it. */
        return true;
    gaps[1] = (gaps[1] & 0xf0) | padding >> 8;
    gaps[2] = padding & 0xff;
    uint16_t crc = crc16(frame, xing + CRC_AT - frame);
    xing[CRC_AT] = crc >> 8;
    xing[CRC_AT + 1] = crc & 0xff;
    return pwrite(file->descriptor, frame, sizeof frame, 0) == sizeof frame;
}
