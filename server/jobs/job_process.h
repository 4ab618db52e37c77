/* What runs in a job's own process. It gets two orders, and ends each with either {"answer": ...}
 * or {"code", "message"}.
 *
 * The first opens a request, which is {"files": [name...], "melody": bool, "options": {name:
 * text}}, with its files in the order's folder under the names that job_input_name gives. The
 * answer is
 * {"rate", "channels", "frames"}, and the files may then be removed.
 *
 * The second, if it comes, separates into <folder>/out. The reports on the way are {"stage",
 * "fraction"} and {"cost"}, and the answer is {"result", "files": {name: {"size", "crc"}}}. */
#ifndef JOB_PROCESS_H
#define JOB_PROCESS_H

#include "server/jobs/channel.h"
#include "server/settings.h"
#include "server/support/failure.h"

#define JOB_OUTPUT_FOLDER "out"

json_t *job_order_to_open(const settings *config, json_t *request, const char *folder);
/* `will_sync` says that the stems will be flushed where they lie. */
json_t *job_order_to_separate(const char *folder, int threads, bool will_sync);
void job_process_run(channel *link);
void job_send_failure(const channel *link, failure_code code, const char *message);

/* The audio files, then the melody if there is one. */
size_t job_input_count(const json_t *request);
/* Static. */
const char *job_input_name(const json_t *request, size_t index);
/* Skips an option that this version does not know, and then returns its error. */
stemd_status job_options(const json_t *request, stemd_options *options, stemd_error *error);

#endif
