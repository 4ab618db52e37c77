/* The one JSON form of a result. It is result.json as it stands; the API puts URLs in place of
 * its file names. Every function returns a new reference. */
#ifndef RESULT_H
#define RESULT_H

#include "server/support/json.h"
#include "stemd.h"

#define RESULT_FILE "result.json"

/* `sidecar_files` is {name: {"file"}} for those that were written; see outputs.h. */
json_t *result_to_json(const stemd_result *result, const stemd_input *inputs, size_t input_count,
                       json_t *sidecar_files);
json_t *cost_to_json(const stemd_cost *cost);
/* Its name and terms of use. */
json_t *model_terms_to_json(const stemd_model_info *model);

/* The options that are set, each with its own JSON type. */
json_t *options_to_json(const stemd_options *options);
/* JSON null if `text` is nullptr. */
json_t *option_value_to_json(stemd_option option, const char *text);

#endif
