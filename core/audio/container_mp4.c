/* The boxes of MP4, M4A and MOV files (ISO/IEC 14496-12). */
#include "core/audio/container.h"

#include <math.h>

enum { MAX_BOXES = 1 << 16, MAX_TRACKS = 64 };

typedef struct {
    uint64_t start, end; /* of the contents; empty for a box that is not there */
} box;

/* Takes the next box off the front of `rest`. Its end may lie beyond that of `rest`. */
static bool next_box(const sd_file *file, box *rest, uint8_t type[4], box *found)
{
    uint8_t header[16];
    if (rest->start >= rest->end || rest->end - rest->start < 8)
        return false;
    sd_file_read(file, rest->start, header, sizeof header);
    uint64_t size = sd_big_endian(header, 4), header_size = size == 1 ? 16 : 8;
    if (size <= 1)
        size = size ? sd_big_endian(header + 8, 8) : rest->end - rest->start;
    if (size < header_size || size > INT64_MAX - rest->start)
        return false;
    memcpy(type, header + 4, 4);
    *found = (box){.start = rest->start + header_size, .end = rest->start + size};
    rest->start = found->end;
    return true;
}

static box find_box(const sd_file *file, box parent, const char *wanted)
{
    uint8_t type[4];
    box found;
    for (int count = 0; count < MAX_BOXES && next_box(file, &parent, type, &found); count++)
        if (sd_has_tag(type, wanted))
            return found;
    return (box){0};
}

/* The start of a box's contents; zeros past its end. */
typedef struct {
    uint8_t bytes[32];
} box_prefix;

static box_prefix read_box(const sd_file *file, box parent, const char *type)
{
    box_prefix prefix = {0};
    box found = find_box(file, parent, type);
    sd_file_read(file, found.start, prefix.bytes, SD_MIN(sizeof prefix, found.end - found.start));
    return prefix;
}

/* Version 1 of a box has times of 8 bytes in place of 4. */
static int time_size(const box_prefix *prefix)
{
    return prefix->bytes[0] == 1 ? 8 : 4;
}

/* Ticks per second, from an mvhd or mdhd box. */
static double timescale(const box_prefix *header)
{
    return (double)sd_big_endian(header->bytes + 4 + 2 * time_size(header), 4);
}

/* A track with one edit plays from the edit's start for its duration. That duration is rounded to
 * the movie's ticks, often milliseconds, so the end of the media is better where the two agree. */
static double playing_seconds(const sd_file *file, box movie, box track, box media)
{
    box_prefix edits = read_box(file, find_box(file, track, "edts"), "elst");
    box_prefix movie_header = read_box(file, movie, "mvhd"), header = read_box(file, media, "mdhd");
    double movie_scale = timescale(&movie_header), media_scale = timescale(&header);
    if (sd_big_endian(edits.bytes + 4, 4) != 1 || movie_scale == 0 || media_scale == 0)
        return 0;
    int size = time_size(&edits), media_size = time_size(&header);
    double edit_seconds = (double)sd_big_endian(edits.bytes + 8, size) / movie_scale;
    double skipped = (double)sd_big_endian(edits.bytes + 8 + size, size);
    double ticks = (double)sd_big_endian(header.bytes + 8 + 2 * media_size, media_size);
    double media_seconds = (ticks - skipped) / media_scale;
    return fabs(media_seconds - edit_seconds) < 1 / movie_scale ? media_seconds : edit_seconds;
}

static bool is_cut(const sd_file *file, box rest)
{
    uint8_t type[4];
    box found;
    for (int count = 0; count < MAX_BOXES && next_box(file, &rest, type, &found); count++)
        if (found.end > file->size) /* Phones append data of their own, which is no box. */
            return sd_has_tag(type, "mdat") || sd_has_tag(type, "moo");
    return false;
}

void sd_mp4_inspect(const sd_file *file, sd_container *container)
{
    box whole = {.start = container->start, .end = file->size};
    container->cut_short = is_cut(file, whole);
    box movie = find_box(file, whole, "moov"), rest = movie;
    if (find_box(file, movie, "mvex").end) /* Fragments follow, which the header leaves out. */
        return;
    for (int count = 0; count < MAX_TRACKS; count++) {
        box track = find_box(file, rest, "trak"), media = find_box(file, track, "mdia");
        if (!track.end)
            return;
        box_prefix handler = read_box(file, media, "hdlr");
        if (sd_has_tag(handler.bytes + 8, "soun")) {
            container->playing_seconds = playing_seconds(file, movie, track, media);
            return;
        }
        rest.start = track.end;
    }
}
