/* The ffmpeg program as a child process, under limits on memory and CPU time. It gets no file
 * names, no other descriptors and none of the environment's secrets. */
#ifndef SD_FFMPEG_H
#define SD_FFMPEG_H

#include "core/audio/ffmpeg_log.h"

#include <sys/types.h>

/* What to call `input` and `output` in the arguments, where ffmpeg has to seek in them. */
#define SD_FFMPEG_INPUT "file:/proc/self/fd/0"
#define SD_FFMPEG_OUTPUT "file:/proc/self/fd/1"

/* Zero-initialise. */
typedef struct {
    pid_t process; /* 0 unless it has yet to be waited for */
    int output;    /* a pipe from its standard output, or -1 */
    int messages;  /* a pipe from its standard error, or -1 once that has ended */
    sd_ffmpeg_log log;
} sd_ffmpeg;

typedef struct {
    const char *arguments; /* split at spaces, and never shown to a shell */
    int input;
    int output;           /* -1 for a pipe, to be read with sd_ffmpeg_read */
    double audio_seconds; /* the most it may have to process; sets its CPU time */
} sd_ffmpeg_task;

/* The caller keeps the task's descriptors. */
stemd_status sd_ffmpeg_start(sd_ffmpeg *ffmpeg, const sd_ffmpeg_task *task, stemd_error *error);

/* *got is less than `size` only at the end of the output. */
stemd_status sd_ffmpeg_read(sd_ffmpeg *ffmpeg, void *bytes, size_t size, size_t *got,
                            stemd_error *error);

/* Waits up to `milliseconds` for a child that writes to a file; true once it has ended. */
bool sd_ffmpeg_poll(sd_ffmpeg *ffmpeg, int milliseconds);

/* Collects a child whose output has ended. STEMD_ERR_INPUT means that it ran but gave up; the log
 * may tell why. */
stemd_status sd_ffmpeg_wait(sd_ffmpeg *ffmpeg, stemd_error *error);

/* Kills the child unless it has been waited for. */
void sd_ffmpeg_stop(sd_ffmpeg *ffmpeg);

#endif
