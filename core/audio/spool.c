#include "core/audio/spool.h"

#include "core/audio/bytes.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

int sd_temporary_file()
{
    char path[4096];
    snprintf(path, sizeof path, "%s/stemd-XXXXXX", getenv("TMPDIR") ? getenv("TMPDIR") : P_tmpdir);
    int descriptor = mkostemp(path, O_CLOEXEC);
    if (descriptor >= 0)
        unlink(path);
    return descriptor;
}

stemd_status sd_spool_append(sd_spool *spool, const float *samples, size_t count,
                             stemd_error *error)
{
    if (!spool->is_open)
        spool->descriptor = sd_temporary_file();
    spool->is_open = spool->descriptor >= 0;
    if (!spool->is_open || !sd_write_all(spool->descriptor, samples, count * sizeof *samples))
        return sd_fail_errno(error, "cannot write a temporary file in $TMPDIR");
    spool->length += (int64_t)count;
    return STEMD_OK;
}

void sd_spool_read(sd_spool *spool, int64_t first, float *out, size_t count)
{
    int64_t from = SD_MAX(first, 0), to = SD_MIN(first + (int64_t)count, spool->length);
    ssize_t size = sizeof *out;
    memset(out, 0, count * sizeof *out);
    if (to > from && pread(spool->descriptor, out + (from - first), (to - from) * size,
                           from * size) != (to - from) * size)
        spool->failure = errno ? errno : EIO;
}

stemd_status sd_spool_check(const sd_spool *spool, stemd_error *error)
{
    errno = spool->failure;
    return errno ? sd_fail_errno(error, "cannot read a temporary file") : STEMD_OK;
}

static stemd_status read_on(void *state, float *const *channels, size_t frames, size_t *got,
                            stemd_warnings *, stemd_error *error)
{
    sd_spool *spool = state;
    *got = SD_MIN(frames, (size_t)(spool->length - spool->position));
    sd_spool_read(spool, spool->position, channels[0], *got);
    spool->position += (int64_t)*got;
    return sd_spool_check(spool, error);
}

static stemd_status go_back(void *state, stemd_error *)
{
    ((sd_spool *)state)->position = 0;
    return STEMD_OK;
}

stemd_reader sd_spool_reader(sd_spool *spool, int rate)
{
    return (stemd_reader){.rate = rate,
                          .channels = 1,
                          .expected_frames = spool->length,
                          .state = spool,
                          .read = read_on,
                          .rewind = go_back};
}

void sd_spool_close(sd_spool *spool)
{
    if (spool->is_open)
        close(spool->descriptor);
    *spool = (sd_spool){};
}
