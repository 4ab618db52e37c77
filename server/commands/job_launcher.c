/* The hidden command that forks a process for each socket sent to it; see jobs/launcher.h. */
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "server/commands/commands.h"
#include "server/jobs/job_process.h"
#include "server/jobs/launcher.h"
#include "server/support/files.h"

/* If memory runs out, the kernel should take a job and spare the server. */
static void raise_oom_score()
{
    int fd = open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC);
    write_all(fd, "1000", 4);
    close(fd);
}

[[noreturn]] static void run_job(channel *link)
{
    prctl(PR_SET_NAME, "stemd-job");
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    setpgid(0, 0);
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, nullptr);
    raise_oom_score();
    job_process_run(link);
    _exit(EXIT_SUCCESS);
}

static void report_crash(const channel *link, int status)
{
    const char *hint = WTERMSIG(status) == SIGKILL ? ", perhaps for lack of memory" : "";
    g_autofree char *message =
        WIFSIGNALED(status)
            ? g_strdup_printf("the job's process was ended by signal %d (%s)%s", WTERMSIG(status),
                              strsignal(WTERMSIG(status)), hint)
            : g_strdup_printf("the job's process exited with status %d", WEXITSTATUS(status));
    write_all(link->fd, "\n", 1); /* it may have died in the middle of a line */
    if (WIFEXITED(status) && WEXITSTATUS(status) == EXIT_OVER_MEMORY)
        job_send_failure(link, FAIL_OUT_OF_MEMORY, "the job outgrew its memory estimate");
    else
        job_send_failure(link, FAIL_WORKER_CRASHED, message);
}

static void monitor(channel *link)
{
    prctl(PR_SET_NAME, "stemd-monitor");
    prctl(PR_SET_CHILD_SUBREAPER, 1); /* to collect codec processes that outlive the job */
    signal(SIGCHLD, SIG_DFL);
    int alive[2]; /* hangs up when the job ends */
    pid_t job = pipe2(alive, O_CLOEXEC) == 0 ? fork() : -1;
    if (job == 0)
        run_job(link);
    if (job < 0) {
        job_send_failure(link, FAIL_LAUNCH_FAILED, "cannot start a process");
        return;
    }
    setpgid(job, job);
    close(alive[1]);
    struct pollfd ends[] = {{.fd = link->fd, .events = POLLRDHUP}, {.fd = alive[0]}};
    while (poll(ends, G_N_ELEMENTS(ends), -1) < 0) {
    }
    kill(-job, SIGKILL);
    int status = 0;
    waitpid(job, &status, 0);
    while (wait(nullptr) > 0) {
    }
    if (status != 0 && !ends[0].revents)
        report_crash(link, status);
}

int command_job_launcher(int, char **)
{
    prctl(PR_SET_NAME, "stemd-launcher");
    setpgid(0, 0); /* Ctrl-C is for the server, which decides what becomes of the jobs */
    signal(SIGCHLD, SIG_IGN);
    for (;;) {
        descriptor_message message;
        descriptor_message_init(&message, -1);
        if (recvmsg(STDIN_FILENO, &message.header, MSG_CMSG_CLOEXEC) <= 0)
            return EXIT_SUCCESS;
        channel link = CHANNEL_CLOSED;
        if (CMSG_FIRSTHDR(&message.header))
            memcpy(&link.fd, CMSG_DATA(CMSG_FIRSTHDR(&message.header)), sizeof link.fd);
        pid_t child = fork();
        if (child == 0) {
            if (freopen("/dev/null", "r", stdin))
                monitor(&link);
            _exit(EXIT_SUCCESS);
        }
        if (child < 0)
            job_send_failure(&link, FAIL_LAUNCH_FAILED, "cannot start a process");
        channel_close(&link);
    }
}
