#include "core/engine/naming.h"

#include "core/audio/tags.h"

#include <jansson.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

/* Leaves room in a title for a track's name and a number. */
enum { BASE_SIZE = STEMD_TITLE_SIZE - 80 };

/* Without folder or extension. A browser on Windows may send a whole path. */
static void copy_base(char base[BASE_SIZE], const char *name)
{
    for (const char *slash; (slash = strpbrk(name, "/\\"));)
        name = slash + 1;
    const char *dot = strrchr(name, '.');
    sd_copy_text(base, BASE_SIZE, name, dot && dot > name ? (size_t)(dot - name) : strlen(name));
}

static void make_plain(char *title)
{
    json_t *as_utf8 = json_string(title);
    for (unsigned char *byte = (unsigned char *)title; *byte; byte++)
        if (*byte < ' ' || *byte == 0x7f || strchr("/\\:*?\"<>|", *byte) ||
            (*byte > 0x7f && !as_utf8))
            *byte = '_';
    json_decref(as_utf8);
    if (*title == '.') /* which would hide it */
        *title = '_';
}

static void title_stem(stemd_stem *stem, const stemd_reader *reader)
{
    const stemd_reader *file = reader->files ? &reader->files[SD_MAX(stem->microphone, 0)] : reader;
    bool has_own_file = stem->microphone >= 0 && reader->files && file->name;
    char base[BASE_SIZE];
    copy_base(base, file->name ? file->name : reader->name ? reader->name : "");
    const char *part = stem->alias[0] ? stem->alias : stem->name;
    if (stem->microphone >= 0 && stem->tags && stem->tags->track_names[0][0])
        part = stem->tags->track_names[0];
    if (has_own_file || !*base)
        snprintf(stem->title, sizeof stem->title, "%s", *base ? base : part);
    else
        snprintf(stem->title, sizeof stem->title, "%s - %s", base, part);
    make_plain(stem->title);
}

static bool is_taken(const stemd_layout *layout, int stem)
{
    for (int k = 0; k < stem; k++)
        if (strcasecmp(layout->stems[k].title, layout->stems[stem].title) == 0)
            return true;
    return false;
}

void sd_name_after_inputs(stemd_layout *layout, const stemd_reader *reader)
{
    for (int k = 0; k < layout->count; k++) {
        char *title = layout->stems[k].title;
        title_stem(&layout->stems[k], reader);
        size_t length = strlen(title);
        for (int copy = 2; is_taken(layout, k); copy++)
            snprintf(title + length, STEMD_TITLE_SIZE - length, " (%d)", copy);
    }
}
