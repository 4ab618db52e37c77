#include "core/audio/ffmpeg.h"

#include "core/audio/bytes.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    MAX_ARGUMENTS = 64,
    ADDRESS_SPACE_MB = 2048,
    STALL_SECONDS = 60,
    PIPE_BYTES = 1 << 20, /* lets it decode ahead while we work */
    EXIT_NOT_FOUND = 127,
};

/* Returns 0 or an errno value. */
static int spawn(pid_t *process, char *command, const int standard[3])
{
    char *arguments[MAX_ARGUMENTS + 1] = {0};
    for (int i = 0; i < MAX_ARGUMENTS; i++)
        arguments[i] = strtok_r(NULL, " ", &command);
    char path[4096];
    snprintf(path, sizeof path, "PATH=%s", getenv("PATH") ? getenv("PATH") : "/usr/bin:/bin");
    /* Debian's ffmpeg loads OpenBLAS, whose idle threads would use up the address space. */
    char *environment[] = {path, "OPENBLAS_NUM_THREADS=1", "MALLOC_ARENA_MAX=2", NULL};

    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    for (int i = 0; i < 3; i++)
        posix_spawn_file_actions_adddup2(&actions, standard[i], i);
    posix_spawn_file_actions_addclosefrom_np(&actions, 3);

    /* A group of its own keeps Ctrl-C from it: we decide when a job ends. */
    posix_spawnattr_t attributes;
    sigset_t signals;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK);
    sigemptyset(&signals);
    posix_spawnattr_setsigmask(&attributes, &signals);

    int failure = posix_spawnp(process, "prlimit", &actions, &attributes, arguments, environment);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return failure;
}

/* A child's limit cannot be raised above our own. */
static double allowed(int resource, double wanted)
{
    struct rlimit own = {.rlim_cur = 0, .rlim_max = RLIM_INFINITY};
    getrlimit(resource, &own);
    return SD_MIN(wanted, (double)own.rlim_max);
}

stemd_status sd_ffmpeg_start(sd_ffmpeg *ffmpeg, const sd_ffmpeg_task *task, stemd_error *error)
{
    /* prlimit runs ffmpeg in its own place, so the limits hold from the first instruction. */
    char command[2048];
    snprintf(command, sizeof command,
             "prlimit --core=0 --as=%.0f --cpu=%.0f ffmpeg -nostdin "
             "-hide_banner -nostats -loglevel level+info -filter_threads 1 -threads 1 %s",
             allowed(RLIMIT_AS, ADDRESS_SPACE_MB * 0x1p20),
             allowed(RLIMIT_CPU, STALL_SECONDS + task->audio_seconds / 2), task->arguments);

    int output[2] = {-1, -1}, messages[2] = {-1, -1}, failure;
    pid_t process = 0;
    if (pipe2(messages, O_CLOEXEC) != 0 || (task->output < 0 && pipe2(output, O_CLOEXEC) != 0))
        failure = errno;
    else
        failure = spawn(&process, command,
                        (int[]){task->input, SD_MAX(task->output, output[1]), messages[1]});
    sd_close(&output[1]);
    sd_close(&messages[1]);
    if (failure) {
        sd_close(&output[0]);
        sd_close(&messages[0]);
        return stemd_fail(error, STEMD_ERR_IO, "cannot start ffmpeg: %s", strerror(failure));
    }
    if (output[0] >= 0)
        fcntl(output[0], F_SETPIPE_SZ, PIPE_BYTES);
    *ffmpeg = (sd_ffmpeg){.process = process, .output = output[0], .messages = messages[0]};
    return STEMD_OK;
}

/* Waits for news on either pipe, and logs any messages. True if output is ready and no message
 * came first, so that the log is always up to date with the output. */
static bool attend(sd_ffmpeg *ffmpeg, int milliseconds)
{
    struct pollfd pipes[] = {{.fd = ffmpeg->messages, .events = POLLIN, .revents = 0},
                             {.fd = ffmpeg->output, .events = POLLIN, .revents = 0}};
    if (poll(pipes, SD_COUNT(pipes), milliseconds) <= 0)
        return false;
    if (!pipes[0].revents)
        return true;
    char text[4096];
    ssize_t count = read(ffmpeg->messages, text, sizeof text);
    if (count > 0)
        sd_ffmpeg_log_append(&ffmpeg->log, text, count);
    else if (count == 0 || errno != EINTR)
        sd_close(&ffmpeg->messages);
    return false;
}

stemd_status sd_ffmpeg_read(sd_ffmpeg *ffmpeg, void *bytes, size_t size, size_t *got,
                            stemd_error *error)
{
    double deadline = sd_seconds() + STALL_SECONDS;
    for (*got = 0; *got < size && ffmpeg->output >= 0;) {
        if (attend(ffmpeg, 1000)) {
            ssize_t count = read(ffmpeg->output, (char *)bytes + *got, size - *got);
            if (count > 0)
                *got += count;
            else if (count == 0 || errno != EINTR)
                sd_close(&ffmpeg->output);
        } else if (sd_seconds() > deadline) {
            return stemd_fail(error, STEMD_ERR_LIMIT, "ffmpeg found no more audio in %d s",
                              STALL_SECONDS);
        }
    }
    return STEMD_OK;
}

bool sd_ffmpeg_poll(sd_ffmpeg *ffmpeg, int milliseconds)
{
    if (ffmpeg->messages >= 0)
        attend(ffmpeg, milliseconds);
    return ffmpeg->messages < 0;
}

static int reap(sd_ffmpeg *ffmpeg)
{
    int outcome = 0;
    sd_close(&ffmpeg->output);
    sd_close(&ffmpeg->messages);
    while (waitpid(ffmpeg->process, &outcome, 0) < 0 && errno == EINTR)
        continue;
    ffmpeg->process = 0;
    return outcome;
}

stemd_status sd_ffmpeg_wait(sd_ffmpeg *ffmpeg, stemd_error *error)
{
    sd_close(&ffmpeg->output);
    while (!sd_ffmpeg_poll(ffmpeg, 1000))
        continue;
    int outcome = reap(ffmpeg);
    if (WIFSIGNALED(outcome))
        return stemd_fail(error, STEMD_ERR_IO, "ffmpeg was stopped: %s",
                          sigdescr_np(WTERMSIG(outcome)));
    if (WEXITSTATUS(outcome) == EXIT_NOT_FOUND)
        return stemd_fail(error, STEMD_ERR_IO,
                          "this format needs the ffmpeg program, which is not installed");
    if (WEXITSTATUS(outcome) != 0)
        return stemd_fail(error, STEMD_ERR_INPUT, "ffmpeg failed: %s", ffmpeg->log.last_error);
    return STEMD_OK;
}

void sd_ffmpeg_stop(sd_ffmpeg *ffmpeg)
{
    if (!ffmpeg->process)
        return;
    kill(ffmpeg->process, SIGKILL);
    reap(ffmpeg);
}
