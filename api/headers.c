#include "api/headers.h"

#include <glib.h>

#define BLANKS " \t"

bool header_is(const char *header, const char *expected)
{
    if (!header)
        return false;
    header += strspn(header, BLANKS);
    size_t length = strcspn(header, ";," BLANKS);
    return length == strlen(expected) && g_ascii_strncasecmp(header, expected, length) == 0;
}

bool header_lists(const char *list, const char *item)
{
    for (; list; list = strchr(list, ',')) {
        list += strspn(list, ",");
        if (header_is(list, item))
            return true;
    }
    return false;
}

/* Go and older curl escape with backslashes, while browsers send them as they are. So a backslash
 * escapes only another, or a quote that is not the header's last. */
static const char *read_quoted(const char *at, GString *value)
{
    for (; *at && *at != '"'; at++) {
        if (at[0] == '\\' && (at[1] == '\\' || (at[1] == '"' && strchr(at + 2, '"'))))
            at++;
        g_string_append_c(value, *at);
    }
    return at;
}

static const char *read_value(const char *at, GString *value)
{
    at += strspn(at, BLANKS);
    if (*at == '"')
        return read_quoted(at + 1, value);
    g_string_append_len(value, at, (gssize)strcspn(at, ";"));
    g_strchomp(value->str);
    return at;
}

char *header_parameter(const char *header, const char *name)
{
    for (const char *at = header; at && (at = strchr(at, ';'));) {
        at += strspn(at, ";" BLANKS);
        size_t length = strcspn(at, "=;" BLANKS);
        bool wanted = length == strlen(name) && g_ascii_strncasecmp(at, name, length) == 0;
        at += length + strspn(at + length, BLANKS);
        if (*at != '=')
            continue;
        GString *value = g_string_new(nullptr);
        at = read_value(at + 1, value);
        if (wanted)
            return g_string_free(value, FALSE);
        g_string_free(value, TRUE);
    }
    return nullptr;
}

/* RFC 8187's filename*, which .NET sends for any name that is not ASCII. */
static char *extended_file_name(const char *disposition)
{
    g_autofree char *value = header_parameter(disposition, "filename*");
    const char *charset_end = value ? strchr(value, '\'') : nullptr;
    const char *language_end = charset_end ? strchr(charset_end + 1, '\'') : nullptr;
    return language_end ? g_uri_unescape_string(language_end + 1, nullptr) : nullptr;
}

/* Browsers, curl and Python escape these three, and nothing else, as HTML says. */
static char *plain_file_name(const char *disposition)
{
    g_autofree char *value = header_parameter(disposition, "filename");
    if (!value)
        return nullptr;
    GString *name = g_string_new(value);
    g_string_replace(name, "%22", "\"", 0);
    g_string_replace(name, "%0D", "\r", 0);
    g_string_replace(name, "%0A", "\n", 0);
    return g_string_free(name, FALSE);
}

char *header_file_name(const char *disposition)
{
    g_autofree char *name = extended_file_name(disposition);
    if (!name)
        name = plain_file_name(disposition);
    if (!name)
        return nullptr;
    bool windows_path = g_ascii_isalpha(name[0]) && g_str_has_prefix(name + 1, ":\\");
    const char *separator = strrchr(name, windows_path ? '\\' : '/');
    return g_strdup_printf("%s", separator ? separator + 1 : name);
}

char *header_attachment(const char *file_name)
{
    g_autoptr(GString) safe = g_string_new(nullptr);
    g_autoptr(GString) ascii = g_string_new(nullptr);
    for (const char *at = file_name; *at; at = g_utf8_next_char(at)) {
        gunichar letter = g_utf8_get_char(at);
        if (g_unichar_iscntrl(letter) || letter == '/')
            letter = '_';
        g_string_append_unichar(safe, letter);
        g_string_append_c(ascii,
                          letter > 127 || strchr("\"\\%;", (int)letter) ? '_' : (char)letter);
    }
    g_autofree char *escaped = g_uri_escape_string(safe->str, nullptr, FALSE);
    return g_strdup_printf("attachment; filename=\"%s\"; filename*=UTF-8''%s", ascii->str, escaped);
}

const char *header_type_of(const char *file_name)
{
    static const char *const types[][2] = {
        {".wav", "audio/wav"},
        {".flac", "audio/flac"},
        {".mp3", "audio/mpeg"},
        {".opus", "audio/ogg"},
        {".json", "application/json"},
        {".yaml", "application/yaml"},
        {".html", "text/html; charset=utf-8"},
        {".css", "text/css; charset=utf-8"},
        {".js", "text/javascript; charset=utf-8"},
        {".svg", "image/svg+xml"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(types); i++)
        if (g_str_has_suffix(file_name, types[i][0]))
            return types[i][1];
    return "application/octet-stream";
}

/* -1 if there are no digits; stops growing short of overflow. */
static int64_t read_count(const char **at)
{
    int64_t value = g_ascii_isdigit(**at) ? 0 : -1;
    for (; g_ascii_isdigit(**at); (*at)++)
        if (value < INT64_MAX / 16)
            value = value * 10 + (**at - '0');
    return value;
}

range_kind header_range(const char *header, int64_t size, int64_t *start, int64_t *length)
{
    *start = 0;
    *length = size;
    if (!header || g_ascii_strncasecmp(header, "bytes=", 6) != 0)
        return RANGE_WHOLE;
    const char *at = header + 6;
    int64_t first = read_count(&at);
    if (*at++ != '-')
        return RANGE_WHOLE;
    int64_t last = read_count(&at);
    if (at[strspn(at, BLANKS)] || (first < 0 && last < 0) || (last >= 0 && last < first))
        return RANGE_WHOLE;
    int64_t from = first >= 0 ? first : MAX(0, size - last);
    int64_t end = first >= 0 && last >= 0 ? MIN(last + 1, size) : size;
    if (from >= size)
        return RANGE_UNSATISFIABLE;
    *start = from;
    *length = end - from;
    return RANGE_PART;
}
