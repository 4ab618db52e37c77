/* Writes down what the multipart parser reports. A header, because the fuzzer uses it too. */
#ifndef TESTS_FORM_TRANSCRIPT_H
#define TESTS_FORM_TRANSCRIPT_H

#include <glib.h>

#include "api/multipart.h"

static bool note_begin(void *transcript, const char *name, const char *file_name, failure *)
{
    g_string_append_printf(transcript, "<%s|%s>", name, file_name ? file_name : "");
    return true;
}

static bool note_data(void *transcript, const char *bytes, size_t size, failure *)
{
    return g_string_append_len(transcript, bytes, (gssize)size) != nullptr;
}

static bool note_end(void *transcript, failure *why)
{
    return note_data(transcript, "</>", 3, why);
}

/* "<name|file name>content</>" for each part of a body whose boundary is B, then any error. */
static GString *form_transcript(const char *body, size_t size, size_t chunk)
{
    GString *transcript = g_string_new(nullptr);
    failure why;
    multipart_handler handler = {
        .context = transcript, .begin = note_begin, .data = note_data, .end = note_end};
    multipart *parser = multipart_open("multipart/form-data; boundary=B", &handler, &why);
    bool sound = true;
    for (size_t at = 0; sound && at < size; at += chunk)
        sound = multipart_feed(parser, body + at, MIN(chunk, size - at), &why);
    if (!sound || !multipart_finish(parser, &why))
        g_string_append(transcript, why.message);
    multipart_close(parser);
    return transcript;
}

#endif
