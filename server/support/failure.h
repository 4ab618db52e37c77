/* Why something failed, in the form that a problem document or a failed job reports. */
#ifndef FAILURE_H
#define FAILURE_H

#include "stemd.h"

/* failure.c gives each its public name and HTTP status. */
typedef enum {
    FAIL_INTERNAL_ERROR,
    FAIL_INVALID_OPTION,
    FAIL_MALFORMED_REQUEST,
    FAIL_MISSING_FILE,
    FAIL_UNAUTHORIZED,
    FAIL_FORBIDDEN_ORIGIN,
    FAIL_FORBIDDEN_HOST,
    FAIL_FORBIDDEN_URL,
    FAIL_INVALID_SIGNATURE,
    FAIL_NOT_FOUND,
    FAIL_METHOD_NOT_ALLOWED,
    FAIL_NO_RESULT,
    FAIL_CANCELLED,
    FAIL_RESULT_LOST,
    FAIL_PRECONDITION_FAILED,
    FAIL_LIMIT_EXCEEDED,
    FAIL_RANGE_NOT_SATISFIABLE,
    FAIL_INVALID_INPUT,
    FAIL_UNSUITABLE_AUDIO,
    FAIL_INVALID_MODEL,
    FAIL_IDEMPOTENCY_KEY_REUSED,
    FAIL_FETCH_FAILED,
    FAIL_QUEUE_FULL,
    FAIL_TOO_MANY_WAITING,
    FAIL_TOO_MANY_REQUESTS,
    FAIL_WORKER_CRASHED,
    FAIL_WORKER_LOST,
    FAIL_OUT_OF_MEMORY,
    FAIL_IO_ERROR,
    FAIL_INVALID_SETTING, /* at start-up only */
    FAIL_SHUTTING_DOWN,
    FAIL_DATABASE_UNAVAILABLE,
    FAIL_STORAGE_UNAVAILABLE,
    FAIL_STORAGE_REFUSED,
    FAIL_LAUNCH_FAILED,
    FAIL_DISK_FULL,
    FAIL_CODE_COUNT
} failure_code;

typedef struct {
    failure_code code;
    char message[STEMD_MESSAGE_SIZE];
} failure;

/* Stable: clients branch on it, and the database stores it. */
const char *failure_name(failure_code code);
/* FAIL_INTERNAL_ERROR for nullptr or an unknown name. */
failure_code failure_named(const char *name);
unsigned failure_http_status(failure_code code);

[[gnu::format(printf, 3, 4)]] void failure_set(failure *why, failure_code code, const char *format,
                                               ...);

/* Each of these fills `why` and is false, to be used as `return fail_as(...)`. */
#define fail_as(why, ...) (failure_set(why, __VA_ARGS__), false)
/* From errno, as "cannot <action>: <reason>": FAIL_DISK_FULL, FAIL_STORAGE_REFUSED for a lack of
 * permission, and otherwise FAIL_STORAGE_UNAVAILABLE. */
bool fail_errno(failure *why, const char *action);
bool fail_from_core(failure *why, const stemd_error *error);

#endif
