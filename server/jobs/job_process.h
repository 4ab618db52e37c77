/* What runs in a job's own process. It gets two commands, and ends each with either {"answer": ...}
 * or {"code", "message"}.
 *
 * The first opens a job_request, whose files lie in the command's folder under the names that
 * job_input_name gives. The answer is {"rate", "channels", "frames"}, and the files may then be
 * removed.
 *
 * The second, if it comes, separates into <folder>/out. The reports on the way are {"stage",
 * "fraction"} and {"cost"}, and the answer is {"result", "files": {name: {"size", "crc"}},
 * "peak_bytes"}. That result is without its costs. */
#ifndef JOB_PROCESS_H
#define JOB_PROCESS_H

#include "server/jobs/channel.h"
#include "server/jobs/job.h"
#include "server/settings.h"

#define JOB_OUTPUT_FOLDER "out"

enum { EXIT_OVER_MEMORY = 75 };

/* What an attempt may use. The process exits with EXIT_OVER_MEMORY once it has had more resident.
 */
typedef struct {
    int threads;
    json_int_t memory_bytes;
} allowance;

json_t *job_open_command(const settings *config, const job_request *request, const char *folder);
/* `will_sync` says that the stems will be fsynced in place. */
json_t *job_separate_command(const char *folder, allowance allowed, bool will_sync);
void job_process_run(channel *link);
void job_send_failure(const channel *link, failure_code code, const char *message);

#endif
