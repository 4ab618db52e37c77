/* The program in codec/ as a child process. It is built into the library, and gets no file name, no
 * other descriptor and no environment. */
#ifndef SD_CODEC_PROCESS_H
#define SD_CODEC_PROCESS_H

#include "core/audio/codec_protocol.h"

#include <sys/types.h>

/* Zero-initialise. */
typedef struct {
    pid_t id; /* 0 unless it has yet to be waited for */
    int socket;
} sd_codec_process;

/* The caller keeps the descriptors, either of which may be -1. Stop it afterwards either way. */
stemd_status sd_codec_start(sd_codec_process *process, const sd_codec_task *task, int input,
                            int output, stemd_error *error);

/* A failure to send shows in the next receive. */
void sd_codec_send(const sd_codec_process *process, const void *bytes, size_t size);
/* All `size` bytes, or the reason that the process stopped or stalled. */
stemd_status sd_codec_receive(sd_codec_process *process, void *bytes, size_t size,
                              stemd_error *error);
/* Whether there is something to receive within `milliseconds`. */
bool sd_codec_poll(const sd_codec_process *process, int milliseconds);

/* For a task other than decoding: fails with the process's own errno. */
stemd_status sd_codec_finish(sd_codec_process *process, const char *what, stemd_error *error);

void sd_codec_stop(sd_codec_process *process);

#endif
