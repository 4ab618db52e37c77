/* Runs everything that reads users' audio in a process of its own, so that a crash or an
 * out-of-memory kill costs one job, a cancel is a SIGKILL, and the server's memory stays flat.
 *
 *     server --(socket)--> launcher --fork--> monitor --fork--> job process [--> codec]
 *
 * The launcher is a second, single-threaded copy of the program, started without the server's
 * secrets; forking it is far cheaper than loading the libraries again. A monitor kills its job when
 * the server closes the job's socket, whether on purpose or by dying, and reports a crash. */
#ifndef LAUNCHER_H
#define LAUNCHER_H

#include <stdatomic.h>
#include <sys/socket.h>

#include "server/jobs/channel.h"
#include "server/support/failure.h"

#define LAUNCHER_COMMAND "job-launcher"

typedef struct launcher launcher;

launcher *launcher_open(failure *why);
void launcher_close(launcher *self);

typedef struct {
    json_t *command;         /* see job_process.h */
    double timeout_seconds;  /* a process that is silent for longer counts as crashed */
    double limit_seconds;    /* for the whole command; 0 for none */
    const atomic_bool *stop; /* may be nullptr */
    void (*on_report)(void *context, json_t *report); /* may be nullptr */
    void *context;
} job_call;

/* Sends a command to *process, which it first starts if that is closed. Returns the answer once
 * the process has stopped writing files; closing the channel then ends it. On failure the process
 * is gone and the channel closed; besides the process's own codes, that is FAIL_WORKER_CRASHED,
 * FAIL_LIMIT_EXCEEDED, FAIL_CANCELLED or FAIL_LAUNCH_FAILED. Safe to call from many threads. */
json_t *launcher_run(launcher *self, channel *process, const job_call *call, failure *why);

/* A message that carries one descriptor; shared with the launcher's side. */
typedef struct {
    struct msghdr header;
    struct iovec payload;
    char byte;
    alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))];
} descriptor_message;

void descriptor_message_init(descriptor_message *message, int fd);

#endif
