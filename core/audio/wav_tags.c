/* A WAV file's bext (EBU Tech 3285), iXML and INFO chunks, in and out. */
#include "core/audio/wav.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { BEXT_SIZE = 602, LONGEST_CHUNK = 1 << 16 };

/* The others describe the recorder's own set of files, or its levels. */
static const char *const KEPT_ELEMENTS[] = {"PROJECT", "SCENE", "TAKE",  "TAPE",
                                            "CIRCLED", "UBITS", "SPEED", "NOTE"};

typedef struct {
    const char *start, *end;
} span;

/* The contents of the next element called `name`, which `rest` moves past; nullptr if there is
 * none.
 */
static span next_element(span *rest, const char *name)
{
    char opening[32], closing[32];
    int length = snprintf(opening, sizeof opening, "<%s>", name);
    snprintf(closing, sizeof closing, "</%s>", name);
    const char *start = memmem(rest->start, rest->end - rest->start, opening, length);
    const char *end = start ? memmem(start, rest->end - start, closing, length + 1) : nullptr;
    if (!end)
        return (span){};
    rest->start = end + length + 1;
    return (span){.start = start + length, .end = end};
}

static span find_element(span parent, const char *name)
{
    return next_element(&parent, name);
}

static void read_track_name(span track, int place, stemd_tags *tags)
{
    span name = find_element(track, "NAME"), index = find_element(track, "INTERLEAVE_INDEX");
    long channel = index.start ? strtol(index.start, nullptr, 10) : place;
    if (!name.start || channel < 1 || channel > SD_MAX_FILE_CHANNELS)
        return;
    char *text = tags->track_names[channel - 1];
    sd_copy_text(text, sizeof tags->track_names[0], name.start, name.end - name.start);
    char *entity = strrchr(text, '&');
    if (entity && !strchr(entity, ';')) /* cut in two */
        *entity = '\0';
}

/* Elements are copied as they stand, so their text needs neither parsing nor escaping. SPEED has a
 * NOTE of its own, so each is looked for only outside it. */
static void read_ixml(span all, stemd_tags *tags)
{
    span speed = find_element(all, "SPEED");
    size_t used = 0;
    for (size_t i = 0; i < SD_COUNT(KEPT_ELEMENTS); i++) {
        const char *name = KEPT_ELEMENTS[i];
        span rest = all, found = next_element(&rest, name);
        if (found.start && speed.start && found.start > speed.start && found.start < speed.end)
            found = next_element(&rest, name);
        size_t length = found.end - found.start;
        if (found.start && used + length + 2 * strlen(name) + sizeof "<></>" <= sizeof tags->ixml)
            used +=
                sprintf(tags->ixml + used, "<%s>%.*s</%s>", name, (int)length, found.start, name);
    }
    span track;
    for (int place = 1; (track = next_element(&all, "TRACK")).start; place++)
        read_track_name(track, place, tags);
}

static void read_info(const uint8_t *list, size_t size, stemd_tags *tags)
{
    for (size_t at = 4, length; at + 8 <= size; at += 8 + length + length % 2) {
        length = SD_MIN(sd_little_endian(list + at + 4, 4), size - at - 8);
        for (int i = 0; i < SD_TAG_COUNT; i++)
            if (SD_TAGS[i].info && sd_has_tag(list + at, SD_TAGS[i].info))
                sd_copy_text(tags->common.text[i], SD_TAG_SIZE, (const char *)list + at + 8,
                             length);
    }
}

void sd_wav_read_tags(const sd_file *file, const sd_wav *wav, stemd_tags *tags)
{
    uint8_t body[LONGEST_CHUNK];
    for (int kind = 0; kind < SD_WAV_TAG_CHUNKS; kind++) {
        size_t size = SD_MIN(wav->tag_chunks[kind].bytes, sizeof body);
        if (!size || !sd_file_read(file, wav->tag_chunks[kind].offset, body, size))
            continue;
        if (kind == SD_WAV_IXML)
            read_ixml((span){.start = (char *)body, .end = (char *)body + size}, tags);
        if (kind == SD_WAV_INFO)
            read_info(body, size, tags);
        if (kind == SD_WAV_BEXT && size >= SD_ORIGIN_SIZE + 8) {
            memcpy(tags->origin, body, SD_ORIGIN_SIZE);
            tags->common.time_reference =
                (double)sd_little_endian(body + SD_ORIGIN_SIZE, 8) / SD_MAX(wav->format.rate, 1);
            tags->common.has_time = tags->common.time_reference < 1e9;
        }
    }
}

/* Puts the header in front of a body that ends at `end`, and pads it. Returns the chunk's end. */
static uint8_t *close_chunk(uint8_t *chunk, const char *tag, uint8_t *end)
{
    uint32_t size = (uint32_t)(end - chunk - 8);
    memcpy(mempcpy(chunk, tag, 4), &size, sizeof size);
    *end = 0;
    return end + size % 2;
}

static uint8_t *put_bext(uint8_t *chunk, const stemd_tags *tags, int rate)
{
    uint64_t samples = (uint64_t)llround(tags->common.time_reference * rate);
    uint8_t *body = memset(chunk + 8, 0, BEXT_SIZE);
    uint8_t *version = mempcpy(mempcpy(body, tags->origin, SD_ORIGIN_SIZE), &samples, 8);
    *version = 1;
    return close_chunk(chunk, "bext", body + BEXT_SIZE);
}

static uint8_t *put_ixml(uint8_t *chunk, const stemd_tags *tags, int named)
{
    char *at = (char *)chunk + 8;
    at += sprintf(at,
                  "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n"
                  "<BWFXML><IXML_VERSION>1.5</IXML_VERSION>%s",
                  tags->ixml);
    if (named)
        at += sprintf(at, "<TRACK_LIST><TRACK_COUNT>%d</TRACK_COUNT>", named);
    for (int c = 0; c < named; c++)
        at += sprintf(at,
                      "<TRACK><CHANNEL_INDEX>%d</CHANNEL_INDEX>"
                      "<INTERLEAVE_INDEX>%d</INTERLEAVE_INDEX><NAME>%s</NAME></TRACK>",
                      c + 1, c + 1, tags->track_names[c]);
    at = stpcpy(at, named ? "</TRACK_LIST></BWFXML>" : "</BWFXML>");
    return close_chunk(chunk, "iXML", (uint8_t *)at);
}

static uint8_t *put_info(uint8_t *chunk, const sd_common_tags *tags)
{
    uint8_t *first = mempcpy(chunk + 8, "INFO", 4), *at = first;
    for (int i = 0; i < SD_TAG_COUNT; i++)
        if (SD_TAGS[i].info && *tags->text[i])
            at = close_chunk(at, SD_TAGS[i].info,
                             (uint8_t *)stpcpy((char *)at + 8, tags->text[i]) + 1);
    return at == first ? chunk : close_chunk(chunk, "LIST", at);
}

uint8_t *sd_wav_put_tags(uint8_t *at, const stemd_tags *tags, const sd_wav_format *format)
{
    int named = 0;
    for (int c = 0; tags->tracks == format->channels && c < format->channels; c++)
        named = *tags->track_names[c] ? format->channels : named;
    if (tags->common.has_time)
        at = put_bext(at, tags, format->rate);
    if (*tags->ixml || named)
        at = put_ixml(at, tags, named);
    return put_info(at, &tags->common);
}
