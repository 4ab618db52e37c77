/* What a file says about itself, on its way to the stems. Text is copied, never interpreted. */
#ifndef SD_TAGS_H
#define SD_TAGS_H

#include "core/base/base.h"

enum {
    SD_TAG_COUNT = 9,
    SD_TAG_SIZE = 256,
    SD_ORIGIN_SIZE = 338, /* a bext chunk's description, originator, reference, date and time */
    SD_IXML_SIZE = 8192,
    SD_MAX_COVER_BYTES = 4 << 20,
    SD_MAX_FILE_CHANNELS = 64, /* that a file may have, for a job to choose among */
};

/* Each tag's name in libavformat, and in a WAV file's INFO list. */
static const struct {
    const char *name, *info;
} SD_TAGS[SD_TAG_COUNT] = {
    {"title", "INAM"},   {"artist", "IART"},    {"album", "IPRD"},
    {"date", "ICRD"},    {"genre", "IGNR"},     {"track", "IPRT"},
    {"comment", "ICMT"}, {"copyright", "ICOP"}, {"album_artist", nullptr},
};

enum { SD_COVER_JPEG, SD_COVER_PNG };

/* The part that every format may have. It holds no pointers, so it can go down a socket. */
typedef struct {
    char text[SD_TAG_COUNT][SD_TAG_SIZE];
    double time_reference; /* of the first sample, in seconds since midnight; if has_time */
    uint32_t has_time, cover_bytes, cover_kind;
} sd_common_tags;

typedef struct stemd_tags {
    sd_common_tags common;
    const uint8_t *cover; /* belongs to the decoder */

    /* From a Broadcast WAV. Both kinds of text are as the file has them: escaped for XML. */
    uint8_t origin[SD_ORIGIN_SIZE];
    char ixml[SD_IXML_SIZE]; /* the elements that stay true of a stem */
    char track_names[SD_MAX_FILE_CHANNELS][64];
    int tracks; /* the channels that track_names is for */
} stemd_tags;

/* Copies as much as fits of up to `length` bytes, in whole UTF-8 characters. */
static inline void sd_copy_text(char *to, size_t size, const char *from, size_t length)
{
    size_t count = 0;
    for (; count < length && count < size - 1 && from[count]; count++)
        to[count] = from[count];
    while (count > 0 && count < length && (from[count] & 0xc0) == 0x80)
        count--;
    to[count] = '\0';
}

#endif
