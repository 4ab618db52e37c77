#include "core/audio/codec_process.h"

#include "core/audio/bytes.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum { STALL_SECONDS = 60, EXIT_CANNOT_LOAD = 127 };

/* mk/codec.mk sets this to the built program. Linking libavcodec into ours would add a twentieth of
 * a second to every start, and put its parsers beside the job. */
#ifndef CODEC_PROGRAM
#define CODEC_PROGRAM "codec_protocol.h" /* any file will do for the linter */
#endif
static const unsigned char codec_program[] = {
#embed CODEC_PROGRAM
};

/* Above the descriptors that the child's are moved to; -1 with errno set on failure. */
static int open_program()
{
    int file = memfd_create("stemd-codec", MFD_CLOEXEC);
    int moved = file >= 0 && sd_write_all(file, codec_program, sizeof codec_program)
                    ? fcntl(file, F_DUPFD_CLOEXEC, SD_CODEC_PROGRAM + 1)
                    : -1;
    int cause = errno;
    sd_close(&file);
    errno = cause;
    return moved;
}

/* Returns 0 or an errno value. */
static int spawn(pid_t *id, const int descriptors[SD_CODEC_PROGRAM + 1])
{
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    for (int i = 0; i <= SD_CODEC_PROGRAM; i++)
        if (descriptors[i] < 0)
            posix_spawn_file_actions_addopen(&actions, i, "/dev/null", O_RDWR, 0);
        else
            posix_spawn_file_actions_adddup2(&actions, descriptors[i], i);
    posix_spawn_file_actions_addclosefrom_np(&actions, SD_CODEC_PROGRAM + 1);

    /* A group of its own keeps Ctrl-C from it: we decide when a job ends. */
    posix_spawnattr_t attributes;
    sigset_t signals;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK);
    sigemptyset(&signals);
    posix_spawnattr_setsigmask(&attributes, &signals);

    static_assert(SD_CODEC_PROGRAM == 4, "the path names it");
    int failure = posix_spawn(id, "/proc/self/fd/4", &actions, &attributes,
                              (char *[]){"stemd-codec", nullptr}, (char *[]){nullptr});
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return failure;
}

stemd_status sd_codec_start(sd_codec_process *process, const sd_codec_task *task, int input,
                            int output, stemd_error *error)
{
    int ends[2] = {-1, -1}, program = open_program(), failure;
    pid_t id = 0;
    if (program < 0 || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        failure = errno;
    else
        failure = spawn(&id, (int[]){input, output, -1, ends[1], program});
    sd_close(&program);
    sd_close(&ends[1]);
    if (failure) {
        sd_close(&ends[0]);
        errno = failure;
        return sd_fail_errno(error, "cannot start the codec process");
    }
    *process = (sd_codec_process){.id = id, .socket = ends[0]};
    sd_codec_send(process, task, sizeof *task);
    return STEMD_OK;
}

void sd_codec_send(const sd_codec_process *process, const void *bytes, size_t size)
{
    for (size_t sent = 0; process->id && sent < size;) {
        ssize_t count =
            send(process->socket, (const char *)bytes + sent, size - sent, MSG_NOSIGNAL);
        if (count < 0 && errno != EINTR)
            return;
        sent += SD_MAX(count, 0);
    }
}

bool sd_codec_poll(const sd_codec_process *process, int milliseconds)
{
    return poll(&(struct pollfd){.fd = process->socket, .events = POLLIN}, 1, milliseconds) > 0;
}

/* Returns its wait status. One that is already dying keeps its own cause. */
static int reap(sd_codec_process *process)
{
    int outcome = 0;
    kill(process->id, SIGKILL);
    sd_close(&process->socket);
    while (waitpid(process->id, &outcome, 0) < 0 && errno == EINTR)
        continue;
    process->id = 0;
    return outcome;
}

static stemd_status explain_death(sd_codec_process *process, stemd_error *error)
{
    int outcome = reap(process);
    if (WIFEXITED(outcome) && WEXITSTATUS(outcome) == EXIT_CANNOT_LOAD)
        return stemd_fail(error, STEMD_ERR_IO,
                          "this format needs FFmpeg's libraries, which are not installed");
    return stemd_fail(error, STEMD_ERR_IO, "the codec process was stopped: %s",
                      WIFSIGNALED(outcome) ? sigdescr_np(WTERMSIG(outcome)) : "it failed");
}

stemd_status sd_codec_receive(sd_codec_process *process, void *bytes, size_t size,
                              stemd_error *error)
{
    double deadline = sd_seconds() + STALL_SECONDS;
    if (!process->id)
        return stemd_fail(error, STEMD_ERR_IO, "the codec process has ended");
    for (size_t got = 0; got < size;) {
        if (!sd_codec_poll(process, 1000)) {
            if (sd_seconds() > deadline)
                return stemd_fail(error, STEMD_ERR_LIMIT, "no more audio was found in %d s",
                                  STALL_SECONDS);
            continue;
        }
        ssize_t count = read(process->socket, (char *)bytes + got, size - got);
        if (count == 0 || (count < 0 && errno != EINTR))
            return explain_death(process, error);
        got += SD_MAX(count, 0);
    }
    return STEMD_OK;
}

stemd_status sd_codec_finish(sd_codec_process *process, const char *what, stemd_error *error)
{
    struct {
        sd_codec_message message;
        sd_codec_end end;
    } last = {};
    SD_TRY(sd_codec_receive(process, &last, sizeof last, error));
    sd_codec_stop(process);
    errno = last.end.system_error;
    return last.end.outcome == SD_CODEC_DONE ? STEMD_OK : sd_fail_errno(error, "%s", what);
}

void sd_codec_stop(sd_codec_process *process)
{
    if (process->id)
        reap(process);
}

stemd_status stemd_codecs_check(stemd_error *error)
{
    sd_codec_process process = {};
    stemd_status status = sd_codec_start(&process, &(sd_codec_task){}, -1, -1, error);
    if (!status)
        status = sd_codec_finish(&process, "the codec process failed", error);
    sd_codec_stop(&process);
    return status;
}
