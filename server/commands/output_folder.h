/* The folder that `stemd separate` writes to, which may hold the user's own files. */
#ifndef OUTPUT_FOLDER_H
#define OUTPUT_FOLDER_H

#include "server/support/json.h"
#include "stemd.h"

typedef struct {
    const char *path;
    int lock; /* a descriptor, or -1 */
    bool is_new;
    json_t *earlier;       /* an earlier run's result.json, or nullptr */
    json_t *earlier_files; /* an object whose keys are that run's files */
} output_folder;

/* Creates it if need be, and keeps other runs out. `path` must outlive it. Close it either way. */
stemd_status output_folder_open(output_folder *folder, const char *path, stemd_error *error);
/* Removes it again if it is new and still empty. */
void output_folder_close(output_folder *folder);

/* Whether the earlier run was on a file of this name. */
bool output_folder_is_of(const output_folder *folder, const char *input);
/* Whether all that run's files are there, newer than `input`, and made with these options and,
 * if `commercial_only`, with models that allow that. */
bool output_folder_is_up_to_date(const output_folder *folder, const char *input,
                                 const stemd_options *options, bool commercial_only);

#endif
