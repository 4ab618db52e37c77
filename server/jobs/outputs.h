/* The files that a job makes: its stems, and sidecars such as the melody.
 *
 * A kind of sidecar is one row of `sidecars`. With that row it is written beside the stems, named
 * in result.json, stored, archived, linked from the job, and served at /v1/jobs/{id}/<file> and, as
 * JSON, at /v1/jobs/{id}/<name>. */
#ifndef OUTPUTS_H
#define OUTPUTS_H

#include <stdio.h>

#include "server/support/json.h"
#include "stemd.h"

typedef struct {
    const char *name; /* its member of the result */
    const char *file, *media_type;
    /* Used when `file` is the user's own, or an input: people correct one in place and run again.
     */
    const char *fallback_file;
    const char *json_file; /* the JSON form, which only a server makes and no archive holds */
    const char *url_key;   /* for the URL of `file` in a job; `url` is the JSON form's */
    const char *hint;      /* for whoever asks a job that has none */
    bool (*is_in)(const stemd_result *result);
    stemd_status (*write)(const char *path, const stemd_result *result,
                          const stemd_input *first_input, stemd_error *error);
    /* Converts the file at `path`. The caller checks `json` for write errors. */
    stemd_status (*print_json)(const char *path, FILE *json, stemd_error *error);
} sidecar;

/* Ends with {}. */
extern const sidecar sidecars[];

/* By its `name` or `file`; nullptr if there is none. */
const sidecar *sidecar_find(const char *name);
bool sidecar_is_json_form(const char *file);

/* The entries of result.json that name a "file", stems first. A new reference. */
json_t *outputs_list(const json_t *result);

#endif
