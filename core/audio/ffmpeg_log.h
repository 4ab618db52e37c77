/* What ffmpeg's messages, printed with `-loglevel level+info`, tell about its input. */
#ifndef SD_FFMPEG_LOG_H
#define SD_FFMPEG_LOG_H

#include "core/base/base.h"

/* Zero-initialise. */
typedef struct {
    double seconds;    /* 0 when unknown */
    bool is_estimate;  /* `seconds` was guessed from the bit rate */
    int audio_streams; /* in the input */
    bool opened;       /* the input's format was recognised */
    bool cut_short;
    bool damaged;  /* some of the audio could not be decoded */
    bool no_index; /* an MP4 file without its moov box */
    bool write_failed;
    char last_error[200];

    bool past_input; /* the streams listed from now on are the output's */
    char line[400];
    size_t line_length;
} sd_ffmpeg_log;

/* Takes the text in pieces of any size. */
void sd_ffmpeg_log_append(sd_ffmpeg_log *log, const char *text, size_t size);

#endif
