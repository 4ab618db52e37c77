/* What runs in a job's own process. It reads one order, may send reports, and ends with either
 * {"answer": ...} or {"code", "message"}.
 *
 * A request is {"files": [name...], "melody": bool, "options": {name: text}}. Its files lie in
 * the order's folder under the names that job_input_name gives.
 *
 * With `threads` 0 the order only examines the request, and the answer is {"rate", "channels",
 * "frames"}. Otherwise stems go to <folder>/out, the reports are {"stage", "fraction"} and
 * {"cost"}, and the answer is {"result", "files": {name: {"size", "crc"}}}. */
#ifndef JOB_PROCESS_H
#define JOB_PROCESS_H

#include "server/jobs/channel.h"
#include "server/settings.h"

#define JOB_OUTPUT_FOLDER "out"
#define JOB_MELODY_JSON "melody.json"

json_t *job_order(const settings *config, json_t *request, const char *folder, int threads);
void job_process_run(channel *link);

/* The audio files, then the melody if there is one. */
size_t job_input_count(const json_t *request);
/* Static. */
const char *job_input_name(const json_t *request, size_t index);
/* Skips an option that this version does not know, and then returns its error. */
stemd_status job_options(const json_t *request, stemd_options *options, stemd_error *error);

#endif
