/* One channel of samples in a temporary file, for what is too long to hold in memory. */
#ifndef SD_SPOOL_H
#define SD_SPOOL_H

#include "core/base/base.h"

/* A new file in $TMPDIR that has no name, or -1 with errno set. */
int sd_temporary_file();

/* Zero-initialise. */
typedef struct {
    int descriptor;
    bool is_open;
    int64_t length, position; /* the latter is its reader's */
    int failure;              /* the errno of a read that failed */
} sd_spool;

stemd_status sd_spool_append(sd_spool *spool, const float *samples, size_t count,
                             stemd_error *error);
/* Gives silence beyond both ends, and after a failure, which sd_spool_check then reports. */
void sd_spool_read(sd_spool *spool, int64_t first, float *out, size_t count);
stemd_status sd_spool_check(const sd_spool *spool, stemd_error *error);
/* A reader of what has been appended. It needs no closing. */
stemd_reader sd_spool_reader(sd_spool *spool, int rate);
void sd_spool_close(sd_spool *spool);

#endif
