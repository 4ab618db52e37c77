/* Allows for separate recorders that were not started together. A reader in front of the real one
 * delays each channel into line, and a writer behind gives each its own timing back. */
#ifndef SD_RECORDERS_H
#define SD_RECORDERS_H

#include "core/job/job.h"

/* Reads the first `length` samples, and warns of offsets, clock drift and unrelated files. Replaces
 * *reader and *writer with ones that belong to job->arena, and sets *added to the samples by which
 * the new reader runs longer. */
stemd_status sd_align_recorders(sd_job *job, size_t length, stemd_reader **reader,
                                stemd_writer **writer, size_t *added);

/* Silences the start and end of a block wherever one of the recorders was not running. Nothing can
 * be demixed there, and it would mislead the method about the rest. */
void sd_keep_common_span(sd_signal *mix, int rate);

#endif
