#include "server/support/failure.h"

#include <errno.h>
#include <glib.h>

static const struct {
    const char *name;
    unsigned http_status;
} codes[FAIL_CODE_COUNT] = {
    [FAIL_INTERNAL_ERROR] = {.name = "internal_error", .http_status = 500},
    [FAIL_INVALID_OPTION] = {.name = "invalid_option", .http_status = 400},
    [FAIL_MALFORMED_REQUEST] = {.name = "malformed_request", .http_status = 400},
    [FAIL_MISSING_FILE] = {.name = "missing_file", .http_status = 400},
    [FAIL_UNAUTHORIZED] = {.name = "unauthorized", .http_status = 401},
    [FAIL_FORBIDDEN_ORIGIN] = {.name = "forbidden_origin", .http_status = 403},
    [FAIL_FORBIDDEN_HOST] = {.name = "forbidden_host", .http_status = 403},
    [FAIL_FORBIDDEN_URL] = {.name = "forbidden_url", .http_status = 403},
    [FAIL_INVALID_SIGNATURE] = {.name = "invalid_signature", .http_status = 403},
    [FAIL_NOT_FOUND] = {.name = "not_found", .http_status = 404},
    [FAIL_METHOD_NOT_ALLOWED] = {.name = "method_not_allowed", .http_status = 405},
    [FAIL_NO_RESULT] = {.name = "no_result", .http_status = 409},
    [FAIL_CANCELLED] = {.name = "cancelled", .http_status = 409},
    [FAIL_RESULT_LOST] = {.name = "result_lost", .http_status = 410},
    [FAIL_PRECONDITION_FAILED] = {.name = "precondition_failed", .http_status = 412},
    [FAIL_LIMIT_EXCEEDED] = {.name = "limit_exceeded", .http_status = 413},
    [FAIL_RANGE_NOT_SATISFIABLE] = {.name = "range_not_satisfiable", .http_status = 416},
    [FAIL_INVALID_INPUT] = {.name = "invalid_input", .http_status = 422},
    [FAIL_UNSUITABLE_AUDIO] = {.name = "unsuitable_audio", .http_status = 422},
    [FAIL_INVALID_MODEL] = {.name = "invalid_model", .http_status = 422},
    [FAIL_IDEMPOTENCY_KEY_REUSED] = {.name = "idempotency_key_reused", .http_status = 422},
    [FAIL_FETCH_FAILED] = {.name = "fetch_failed", .http_status = 422},
    [FAIL_QUEUE_FULL] = {.name = "queue_full", .http_status = 429},
    [FAIL_TOO_MANY_WAITING] = {.name = "too_many_waiting", .http_status = 429},
    [FAIL_TOO_MANY_REQUESTS] = {.name = "too_many_requests", .http_status = 429},
    [FAIL_WORKER_CRASHED] = {.name = "worker_crashed", .http_status = 500},
    [FAIL_WORKER_LOST] = {.name = "worker_lost", .http_status = 500},
    [FAIL_OUT_OF_MEMORY] = {.name = "out_of_memory", .http_status = 500},
    [FAIL_IO_ERROR] = {.name = "io_error", .http_status = 500},
    [FAIL_INVALID_SETTING] = {.name = "invalid_setting", .http_status = 500},
    [FAIL_SHUTTING_DOWN] = {.name = "shutting_down", .http_status = 503},
    [FAIL_DATABASE_UNAVAILABLE] = {.name = "database_unavailable", .http_status = 503},
    [FAIL_STORAGE_UNAVAILABLE] = {.name = "storage_unavailable", .http_status = 503},
    [FAIL_STORAGE_REFUSED] = {.name = "storage_refused", .http_status = 503},
    [FAIL_LAUNCH_FAILED] = {.name = "launch_failed", .http_status = 503},
    [FAIL_DISK_FULL] = {.name = "disk_full", .http_status = 507},
};

const char *failure_name(failure_code code)
{
    return codes[code].name;
}

failure_code failure_named(const char *name)
{
    for (failure_code code = 0; code < FAIL_CODE_COUNT; code++)
        if (g_strcmp0(codes[code].name, name) == 0)
            return code;
    return FAIL_INTERNAL_ERROR;
}

unsigned failure_http_status(failure_code code)
{
    return codes[code].http_status;
}

void failure_set(failure *why, failure_code code, const char *format, ...)
{
    va_list values;
    va_start(values, format);
    g_vsnprintf(why->message, sizeof why->message, format, values);
    va_end(values);
    why->code = code;
}

static bool means_full(int system_error)
{
    return system_error == ENOSPC || system_error == EDQUOT || system_error == EFBIG;
}

bool fail_errno(failure *why, const char *action)
{
    failure_code code = means_full(errno)                   ? FAIL_DISK_FULL
                        : errno == EACCES || errno == EPERM ? FAIL_STORAGE_REFUSED
                                                            : FAIL_STORAGE_UNAVAILABLE;
    return fail_as(why, code, "cannot %s: %s", action, strerror(errno));
}

bool fail_from_core(failure *why, const stemd_error *error)
{
    bool full = means_full(error->system_error);
    return fail_as(why, full ? FAIL_DISK_FULL : failure_named(stemd_status_code(error->status)),
                   "%s", error->message);
}
