#include "server/support/failure.h"

#include <errno.h>
#include <glib.h>

void failure_set(failure *why, const char *code, const char *format, ...)
{
    va_list values;
    va_start(values, format);
    g_vsnprintf(why->message, sizeof why->message, format, values);
    va_end(values);
    g_strlcpy(why->code, code, sizeof why->code);
}

bool fail_errno(failure *why, const char *action)
{
    bool full = errno == ENOSPC || errno == EDQUOT || errno == EFBIG;
    return fail_as(why, full ? "disk_full" : "io_error", "cannot %s: %s", action, strerror(errno));
}

bool fail_from_core(failure *why, const stemd_error *error)
{
    bool full = error->status == STEMD_ERR_IO && strstr(error->message, strerror(ENOSPC));
    return fail_as(why, full ? "disk_full" : stemd_status_code(error->status), "%s",
                   error->message);
}

bool failure_is(const failure *why, const char *code)
{
    return strcmp(why->code, code) == 0;
}
