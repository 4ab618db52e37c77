/* naming=input: files that are called after the user's own. */
#ifndef SD_NAMING_H
#define SD_NAMING_H

#include "core/base/base.h"

/* Sets each stem's `title`. They are valid UTF-8, differ in more than ASCII case, and are plain
 * file names on Linux, macOS and Windows. */
void sd_name_after_inputs(stemd_layout *layout, const stemd_reader *reader);

#endif
