/* The server's side; the launcher's own is server/commands/job_launcher.c. */
#include "server/jobs/launcher.h"

#include <errno.h>
#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include "server/support/system.h"

#define STOP_CHECK_SECONDS 0.05
#define KILL_WAIT_SECONDS 5.0

struct launcher {
    pthread_mutex_t mutex;
    pid_t pid; /* 0 while there is none */
    int socket;
};

static char **environment_without_secrets()
{
    static const char *const secret_prefixes[] = {"STEMD_API_KEYS", "STEMD_WEBHOOK_SECRET",
                                                  "STEMD_DATABASE", "AWS_", "PG"};
    GPtrArray *kept = g_ptr_array_new();
    for (char **entry = environ; *entry; entry++) {
        bool secret = false;
        for (size_t i = 0; i < G_N_ELEMENTS(secret_prefixes); i++)
            secret |= g_str_has_prefix(*entry, secret_prefixes[i]);
        if (!secret)
            g_ptr_array_add(kept, *entry);
    }
    g_ptr_array_add(kept, nullptr);
    return (char **)g_ptr_array_free(kept, FALSE);
}

static bool spawn(launcher *self)
{
    int pair[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) != 0)
        return false;
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, pair[1], STDIN_FILENO);
    posix_spawn_file_actions_addclosefrom_np(&actions, STDERR_FILENO + 1);
    g_autofree char **environment = environment_without_secrets();
    int error = posix_spawn(&self->pid, "/proc/self/exe", &actions, nullptr,
                            (char *[]){"stemd", LAUNCHER_COMMAND, nullptr}, environment);
    posix_spawn_file_actions_destroy(&actions);
    close(pair[1]);
    self->socket = pair[0];
    if (error) {
        close(pair[0]);
        self->pid = 0;
        errno = error;
    }
    return error == 0;
}

static void terminate(launcher *self)
{
    if (self->pid == 0)
        return;
    close(self->socket);
    kill(self->pid, SIGKILL);
    waitpid(self->pid, nullptr, 0);
    self->pid = 0;
}

launcher *launcher_open(failure *why)
{
    launcher *self = g_new0(launcher, 1);
    pthread_mutex_init(&self->mutex, nullptr);
    if (spawn(self))
        return self;
    fail_errno(why, "start the job launcher");
    g_free(self);
    return nullptr;
}

void launcher_close(launcher *self)
{
    terminate(self);
    g_free(self);
}

void descriptor_message_init(descriptor_message *message, int fd)
{
    *message = (descriptor_message){
        .header = {.msg_iov = &message->payload,
                   .msg_iovlen = 1,
                   .msg_control = message->control,
                   .msg_controllen = sizeof message->control},
        .payload = {.iov_base = &message->byte, .iov_len = 1},
    };
    struct cmsghdr *control = CMSG_FIRSTHDR(&message->header);
    *control = (struct cmsghdr){
        .cmsg_len = CMSG_LEN(sizeof fd), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    memcpy(CMSG_DATA(control), &fd, sizeof fd);
}

/* Starts a new launcher if the old one has died. */
static bool send_descriptor(launcher *self, int fd)
{
    descriptor_message message;
    descriptor_message_init(&message, fd);
    pthread_mutex_lock(&self->mutex);
    bool sent = self->pid && sendmsg(self->socket, &message.header, MSG_NOSIGNAL) == 1;
    if (!sent) {
        terminate(self);
        sent = spawn(self) && sendmsg(self->socket, &message.header, MSG_NOSIGNAL) == 1;
    }
    pthread_mutex_unlock(&self->mutex);
    return sent;
}

static json_t *await_answer(channel *link, const job_call *call, failure *why)
{
    failure_set(why, FAIL_WORKER_CRASHED, "the job's process ended without an answer");
    double began = monotonic_seconds();
    for (double last_message = began; !link->ended;) {
        if (call->limit_seconds && monotonic_seconds() - began > call->limit_seconds) {
            failure_set(why, FAIL_LIMIT_EXCEEDED,
                        "the job ran for longer than this server's limit of %.6g s",
                        call->limit_seconds);
            break;
        }
        if (call->stop && *call->stop) {
            failure_set(why, FAIL_CANCELLED, "stopped");
            break;
        }
        json_auto_t *message = channel_receive(link, STOP_CHECK_SECONDS);
        if (json_object_get(message, "answer"))
            return json_incref(json_object_get(message, "answer"));
        if (json_text_at(message, "code") && json_text_at(message, "message")) {
            failure_set(why, failure_named(json_text_at(message, "code")), "%s",
                        json_text_at(message, "message"));
            break;
        }
        if (message && call->on_report)
            call->on_report(call->context, message);
        if (message)
            last_message = monotonic_seconds();
        if (monotonic_seconds() - last_message > call->timeout_seconds) {
            failure_set(why, FAIL_WORKER_CRASHED, "the job's process stopped responding");
            break;
        }
    }
    return nullptr;
}

/* The monitor closes its end once every process of the job is gone. */
static void kill_and_wait(channel *link)
{
    shutdown(link->fd, SHUT_WR);
    for (json_t *message; (message = channel_receive(link, KILL_WAIT_SECONDS));)
        json_decref(message);
}

static bool start_process(launcher *self, channel *process, failure *why)
{
    int pair[2] = {-1, -1};
    bool started = socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) == 0 &&
                   send_descriptor(self, pair[1]);
    if (!started)
        failure_set(why, FAIL_LAUNCH_FAILED, "cannot start a process: %s", strerror(errno));
    close(pair[1]);
    process->fd = pair[0];
    return started;
}

json_t *launcher_run(launcher *self, channel *process, const job_call *call, failure *why)
{
    json_t *answer = nullptr;
    if (process->fd >= 0 || start_process(self, process, why)) {
        channel_send(process, json_incref(call->command));
        answer = await_answer(process, call, why);
        if (!answer)
            kill_and_wait(process);
    }
    if (!answer)
        channel_close(process);
    return answer;
}
