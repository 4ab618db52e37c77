#include "core/audio/ffmpeg_log.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char *after(const char *text, const char *prefix)
{
    size_t length = strlen(prefix);
    return strncmp(text, prefix, length) == 0 ? text + length : NULL;
}

/* Reads "01:02:03.45". */
static double parse_duration(const char *text)
{
    double seconds = 0;
    for (int field = 0; field < 4; field++) {
        char *end;
        double value = (double)strtoul(text, &end, 10);
        seconds = field < 3 ? 60 * seconds + value : seconds + value / 100;
        if (*end != "::.,"[field])
            return 0;
        text = end + 1;
    }
    return seconds;
}

/* The file's own tags are printed too, but indented further than these lines. */
static void note_information(sd_ffmpeg_log *log, const char *text)
{
    const char *duration = after(text, "  Duration: ");
    log->past_input |= after(text, "Stream mapping:") || after(text, "Output #");
    if (log->past_input)
        return;
    log->opened |= after(text, "Input #") != NULL;
    log->audio_streams += after(text, "  Stream #") && strstr(text, ": Audio: ");
    if (duration)
        log->seconds = parse_duration(duration);
}

/* Most complaints concern tags or pictures, and say nothing about the audio. */
static void note_complaint(sd_ffmpeg_log *log, const char *text)
{
    log->is_estimate |= strstr(text, "Estimating duration") != NULL;
    log->no_index |= strstr(text, "moov atom not found") != NULL;
    log->write_failed |= strstr(text, "Error writing trailer") ||
                         strstr(text, "Error closing file") ||
                         strstr(text, "No space left on device");
    log->cut_short |= strstr(text, "ended prematurely") || strstr(text, "partial file");
    log->damaged |= strstr(text, "Error while decoding") || strstr(text, "Decoding error") ||
                    strstr(text, "Error submitting packet") || strstr(text, "CRC mismatch") ||
                    strstr(text, "corrupt input packet") || strstr(text, "invalid as first byte");
}

static void note_line(sd_ffmpeg_log *log, const char *line)
{
    /* Up to two of "[mp3 @ 0x5581] " come before the level. */
    for (int prefix = 0; prefix < 3 && line[0] == '['; prefix++) {
        const char *text = strstr(line, "] ");
        if (!text)
            return;
        text += 2;
        bool is_error = after(line, "[error]") || after(line, "[fatal]");
        if (is_error)
            snprintf(log->last_error, sizeof log->last_error, "%s", text);
        if (is_error || after(line, "[warning]")) {
            note_complaint(log, text);
            return;
        }
        if (after(line, "[info]")) {
            note_information(log, text);
            return;
        }
        line = text;
    }
}

void sd_ffmpeg_log_append(sd_ffmpeg_log *log, const char *text, size_t size)
{
    for (size_t i = 0; i < size; i++) {
        if (text[i] == '\n') {
            log->line[log->line_length] = '\0';
            log->line_length = 0;
            note_line(log, log->line);
        } else if (log->line_length + 1 < sizeof log->line) {
            log->line[log->line_length++] = text[i];
        }
    }
}
