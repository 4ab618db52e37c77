/* Compares separate recorders' files from end to end, and gives each a clock. */
#ifndef SD_RECORDERS_H
#define SD_RECORDERS_H

#include "core/timeline/clock.h"

/* Reads and rewinds each of `files`, and warns of what it finds. The earliest clock starts at zero.
 */
stemd_status sd_compare_recorders(const sd_context *context, const stemd_reader *files, int count,
                                  sd_clock *clocks);

#endif
