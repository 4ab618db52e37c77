/* Pitch tracks as text: rows of seconds and Hz, as spreadsheets and annotation tools save them. */
#include "core/base/base.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { LINE_SIZE = 4096, MAX_FIELDS = 16, FIELD_SIZE = 64, MAX_LINES = 20000000 };
static const double MIN_HZ = 16, MAX_HZ = 8000, MAX_TIME = 1e9;

/* Commas come late because they may be decimal marks. */
static const char separators[] = "\t;|, ";

typedef struct {
    char field[MAX_FIELDS][FIELD_SIZE]; /* empty past the row's end */
    int count;
} row;

typedef struct {
    FILE *file;
    char line[LINE_SIZE];
    int line_number;
    char separator; /* 0 until the first row of numbers */
    int time_column, pitch_column;
    double seconds_per_unit;
    stemd_melody melody;
    size_t capacity;
    stemd_error *error;
} parser;

/* Lines end with LF, CRLF or CR. */
static stemd_status read_line(parser *p)
{
    size_t length = 0;
    int c;
    while ((c = getc_unlocked(p->file)) != EOF && c != '\n' && c != '\r') {
        if (c == 0 || length == LINE_SIZE - 1)
            return stemd_fail(p->error, STEMD_ERR_INPUT,
                              "the melody is not UTF-8 text in rows; save it as CSV (UTF-8), not "
                              "as UTF-16, a workbook or MIDI");
        p->line[length++] = (char)c;
    }
    if (c == '\r' && (c = getc_unlocked(p->file)) != '\n')
        ungetc(c, p->file);
    p->line[length] = '\0';
    if (ferror(p->file))
        return sd_fail_errno(p->error, "cannot read the melody");
    if (++p->line_number > MAX_LINES)
        return stemd_fail(p->error, STEMD_ERR_LIMIT, "the melody has over %d lines", MAX_LINES);
    if (p->line_number == 1 && strncmp(p->line, "\xEF\xBB\xBF", 3) == 0)
        memmove(p->line, p->line + 3, length - 2);
    return STEMD_OK;
}

/* Drops quotes and the blanks around each field. */
static void split(const char *line, char separator, row *out)
{
    *out = (row){};
    for (bool more = true; more && out->count < MAX_FIELDS; line++) {
        char *field = out->field[out->count++];
        size_t length = 0;
        line += strspn(line, " ");
        for (bool quoted = false; *line && (quoted || *line != separator); line++) {
            quoted ^= *line == '"';
            if (*line != '"' && length < FIELD_SIZE - 1)
                field[length++] = *line;
        }
        while (length && (field[length - 1] == ' ' || field[length - 1] == '\t'))
            field[--length] = '\0';
        more = *line;
    }
}

/* If the text starts with `sign`, moves to its last byte. */
static bool skip(const char **text, const char *sign)
{
    bool found = strncmp(*text, sign, strlen(sign)) == 0;
    *text += found ? strlen(sign) - 1 : 0;
    return found;
}

/* The last point or comma is the decimal mark; the other kind, before it, groups thousands. */
static bool parse_number(const char *text, double *number)
{
    const char *point = strrchr(text, '.'), *comma = strrchr(text, ',');
    char grouping = comma && (!point || comma > point) ? '.' : ',', plain[FIELD_SIZE], *end;
    size_t length = 0;
    /* Some locales group with no-break spaces, and write a true minus sign. */
    for (; *text; text++) {
        if (skip(&text, "\u2212"))
            plain[length++] = '-';
        else if (*text != grouping && !skip(&text, "\u00A0") && !skip(&text, "\u202F"))
            plain[length++] = *text == ',' ? '.' : *text;
    }
    plain[length] = '\0';
    *number = strtod(plain, &end);
    return length && !*end && isfinite(*number);
}

/* Pitch trackers have several ways to say that there is none. */
static bool parse_pitch(const char *text, double *hz)
{
    *hz = 0;
    return !*text || sd_list_find("nan,NaN,NA,N/A,#N/A,null,-,--undefined--", text) >= 0 ||
           parse_number(text, hz);
}

static int find_heading(const row *cells, const char *words, int taken)
{
    char word[STEMD_NAME_SIZE];
    while (sd_list_next(&words, word, sizeof word))
        for (int i = 0; i < cells->count; i++)
            if (i != taken && strcasestr(cells->field[i], word))
                return i;
    return -1;
}

/* Titles name no columns, and change nothing. */
static void read_header(parser *p)
{
    size_t first_mark = strcspn(p->line, "\t;|,");
    row cells;
    split(p->line, p->line[first_mark] ? p->line[first_mark] : ' ', &cells);
    int time = find_heading(&cells, "time,sec,(s)", -1);
    int pitch = find_heading(&cells, "hz,freq,f0,pitch,value", time);
    if (time < 0 || pitch < 0)
        return;
    const char *name = cells.field[time];
    p->seconds_per_unit = strstr(name, "ms") || strcasestr(name, "milli") ? 1e-3 : 1;
    /* Between blanks, a heading such as "Time (s)" is not one column. */
    if (p->line[first_mark]) {
        p->time_column = time;
        p->pitch_column = pitch;
    }
}

/* The first separator that gives a time and a pitch, or else the first that gives either: that row
 * is damaged, and no header. */
static char detect_separator(const parser *p)
{
    char fallback = 0;
    for (const char *separator = separators; *separator; separator++) {
        row cells;
        double number;
        split(p->line, *separator, &cells);
        bool timed = cells.count > 1 && parse_number(cells.field[p->time_column], &number);
        bool pitched = parse_pitch(cells.field[p->pitch_column], &number);
        if (timed && pitched)
            return *separator;
        bool untimed_pitch = pitched && *separator != ' ' && number >= MIN_HZ && number <= MAX_HZ;
        if (!fallback && (timed || untimed_pitch))
            fallback = *separator;
    }
    return fallback;
}

static stemd_status bad_value(const parser *p, const char *value, const char *expected)
{
    return stemd_fail(p->error, STEMD_ERR_INPUT, "melody line %d: '%s' is not %s", p->line_number,
                      value, expected);
}

static stemd_status read_point(parser *p)
{
    row cells;
    stemd_pitch point;
    split(p->line, p->separator, &cells);
    const char *time = cells.field[p->time_column], *pitch = cells.field[p->pitch_column];
    if (!parse_number(time, &point.seconds) || fabs(point.seconds) > MAX_TIME)
        return bad_value(p, time, "a time in seconds, followed by a pitch");
    if (cells.count < 2)
        return bad_value(p, time, "followed by a pitch; write 0 for silence");
    if (!parse_pitch(pitch, &point.hz) || fabs(point.hz) > MAX_HZ ||
        (point.hz > 0 && point.hz < MIN_HZ))
        return bad_value(p, pitch,
                         "a pitch from 16 to 8000 Hz, or 0 for silence (with decimal commas, "
                         "separate the columns by semicolons)");
    point.seconds *= p->seconds_per_unit;
    if (p->melody.count == p->capacity) {
        p->capacity = SD_MAX(2 * p->capacity, 1024);
        stemd_pitch *points = realloc(p->melody.points, p->capacity * sizeof *points);
        if (!points)
            return sd_out_of_memory(p->error);
        p->melody.points = points;
    }
    p->melody.points[p->melody.count++] = point;
    return STEMD_OK;
}

static int compare_times(const void *a, const void *b)
{
    double first = ((const stemd_pitch *)a)->seconds, second = ((const stemd_pitch *)b)->seconds;
    return (first > second) - (first < second);
}

static stemd_status read_rows(parser *p)
{
    while (!feof(p->file)) {
        SD_TRY(read_line(p));
        const char *text = p->line + strspn(p->line, "\t;|, \"");
        /* A comment starts with #, but so does a spreadsheet's error, such as #REF! or #N/A. */
        bool comment = text[0] == '#' && !(isupper((unsigned char)text[1]) && strpbrk(text, "!?/"));
        if (!*text || (comment && p->separator))
            continue;
        if (!p->separator && !comment)
            p->separator = detect_separator(p);
        if (p->separator)
            SD_TRY(read_point(p));
        else
            read_header(p);
    }
    if (p->melody.count == 0)
        return stemd_fail(p->error, STEMD_ERR_INPUT,
                          "the melody has no rows of seconds and Hz, such as 1.25,440");
    stemd_pitch *points = p->melody.points;
    qsort(points, p->melody.count, sizeof *points, compare_times);
    for (size_t i = 1; i < p->melody.count; i++)
        if (points[i].seconds == points[i - 1].seconds && points[i].hz != points[i - 1].hz)
            return stemd_fail(p->error, STEMD_ERR_INPUT,
                              "the melody has two pitches at %g s: %g and %g Hz", points[i].seconds,
                              points[i - 1].hz, points[i].hz);
    return STEMD_OK;
}

stemd_status stemd_melody_read(const char *path, stemd_melody *melody, stemd_error *error)
{
    *melody = (stemd_melody){};
    FILE *file = fopen(path, "rbe");
    if (!file)
        return stemd_fail(error, STEMD_ERR_INPUT, "cannot open the melody %s: %s", path,
                          strerror(errno));
    parser p = {.file = file, .pitch_column = 1, .seconds_per_unit = 1, .error = error};
    stemd_status status = read_rows(&p);
    fclose(file);
    if (status == STEMD_OK)
        *melody = p.melody;
    else
        free(p.melody.points);
    return status;
}

/* No header, so that the field's scoring tools read it as it is. */
stemd_status stemd_melody_write(const char *path, const stemd_melody *melody, stemd_error *error)
{
    FILE *file = fopen(path, "we");
    bool written = file;
    for (size_t i = 0; written && i < melody->count; i++)
        written = fprintf(file, "%.6f,%.3f\n", melody->points[i].seconds, melody->points[i].hz) > 0;
    if ((file && fclose(file) != 0) || !written)
        return sd_fail_errno(error, "cannot write %s", path);
    return STEMD_OK;
}
