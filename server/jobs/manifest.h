/* The list of a finished job's files, as the server stores and serves them. */
#ifndef MANIFEST_H
#define MANIFEST_H

#include "server/support/json.h"
#include "stemd.h"

/* {name: {"size", "crc", and perhaps "key"}} for the files in `folder` that `result` names, and for
 * its sidecars' JSON forms, which it writes. nullptr on failure. */
json_t *manifest_make(const char *folder, const json_t *result, stemd_error *error);

/* What the store calls the file that has this name and entry. */
const char *manifest_key(const char *name, const json_t *entry);

#endif
