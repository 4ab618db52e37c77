#include "api/multipart.h"

#include <glib.h>

#include "api/headers.h"

enum { MAX_BOUNDARY = 200, MAX_HEADER_BYTES = 16 << 10 };

typedef enum { PREAMBLE, HEADERS, CONTENT, EPILOGUE } section;

struct multipart {
    multipart_handler handler;
    char *delimiter; /* CRLF, two dashes and the boundary */
    section section;
    GString *pending; /* received, and not yet understood */
    size_t used;      /* how much of `pending` the current feed has dealt with */
};

/* The delimiter is followed by "--" at the end, and otherwise by optional blanks and CRLF. */
enum { LOOKAHEAD = 2 };

typedef enum { FAILED, NEEDS_MORE, ADVANCED } step;

multipart *multipart_open(const char *content_type, const multipart_handler *handler, failure *why)
{
    g_autofree char *boundary = header_parameter(content_type, "boundary");
    if (!boundary || !*boundary || strlen(boundary) > MAX_BOUNDARY) {
        failure_set(why, FAIL_MALFORMED_REQUEST,
                    "the Content-Type has no usable boundary; let your HTTP library set that "
                    "header itself");
        return nullptr;
    }
    multipart *self = g_new0(multipart, 1);
    self->handler = *handler;
    self->delimiter = g_strconcat("\r\n--", boundary, nullptr);
    self->pending = g_string_new("\r\n"); /* so that the first boundary looks like the others */
    return self;
}

/* The first delimiter that is followed by what a boundary line has there, or nullptr. */
static const char *find_delimiter(const multipart *self, const char *at, const char *end)
{
    size_t length = strlen(self->delimiter);
    for (; (at = memmem(at, end - at, self->delimiter, length)); at++) {
        const char *next = at + length;
        if (end - next < LOOKAHEAD)
            return nullptr;
        if (memcmp(next, "--", 2) == 0 || memcmp(next, "\r\n", 2) == 0 || *next == ' ' ||
            *next == '\t')
            return at;
    }
    return nullptr;
}

static step read_content(multipart *self, const char *at, size_t size, failure *why)
{
    const multipart_handler *handler = &self->handler;
    size_t length = strlen(self->delimiter);
    const char *delimiter = find_delimiter(self, at, at + size);
    size_t certain =
        delimiter ? (size_t)(delimiter - at) : size - MIN(size, length + LOOKAHEAD - 1);
    bool in_part = self->section == CONTENT;
    if (in_part && certain && !handler->data(handler->context, at, certain, why))
        return FAILED;
    self->used += certain;
    if (!delimiter)
        return NEEDS_MORE;
    if (in_part && !handler->end(handler->context, why))
        return FAILED;
    self->used += length;
    self->section = delimiter[length] == '-' ? EPILOGUE : HEADERS;
    return ADVANCED;
}

static bool begin_part(const multipart *self, const char *headers, failure *why)
{
    static const char marker[] = "\r\ncontent-disposition:";
    const char *line = strcasestr(headers, marker);
    line = line ? line + strlen(marker) : "";
    g_autofree char *disposition = g_strdup_printf("%.*s", (int)strcspn(line, "\r\n"), line);
    g_autofree char *name = header_parameter(disposition, "name");
    g_autofree char *file_name = header_file_name(disposition);
    if (!name)
        return fail_as(why, FAIL_MALFORMED_REQUEST, "a part of the form has no name");
    return self->handler.begin(self->handler.context, name, file_name, why);
}

/* Starts in the boundary line, whose CRLF then precedes the first header as it does the others. */
static step read_headers(multipart *self, const char *at, size_t size, failure *why)
{
    const char *end = memmem(at, MIN(size, MAX_HEADER_BYTES), "\r\n\r\n", 4);
    if (!end && size < MAX_HEADER_BYTES)
        return NEEDS_MORE;
    if (!end) {
        failure_set(why, FAIL_MALFORMED_REQUEST, "the headers of a part of the form are too long");
        return FAILED;
    }
    g_autofree char *headers = g_strdup_printf("%.*s", (int)(end - at), at);
    self->used += end + 4 - at;
    self->section = CONTENT;
    return begin_part(self, headers, why) ? ADVANCED : FAILED;
}

bool multipart_feed(multipart *self, const char *bytes, size_t size, failure *why)
{
    g_string_append_len(self->pending, bytes, (gssize)size);
    self->used = 0;
    step last = ADVANCED;
    while (last == ADVANCED && self->section != EPILOGUE)
        last = (self->section == HEADERS ? read_headers : read_content)(
            self, self->pending->str + self->used, self->pending->len - self->used, why);
    g_string_erase(self->pending, 0, self->section == EPILOGUE ? -1 : (gssize)self->used);
    return last != FAILED;
}

bool multipart_finish(const multipart *self, failure *why)
{
    return self->section == EPILOGUE ||
           fail_as(why, FAIL_MALFORMED_REQUEST,
                   self->section == PREAMBLE
                       ? "the form never has the boundary that its Content-Type names"
                       : "the form ends before its closing boundary; the upload was cut short");
}

void multipart_close(multipart *self)
{
    g_free(self->delimiter);
    g_string_free(self->pending, TRUE);
    g_free(self);
}
