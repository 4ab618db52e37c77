/* Why something failed, in the form that a problem document or a failed job reports. */
#ifndef FAILURE_H
#define FAILURE_H

#include "stemd.h"

typedef struct {
    char code[STEMD_NAME_SIZE]; /* stable; api/reply.c gives each its HTTP status */
    char message[STEMD_MESSAGE_SIZE];
} failure;

__attribute__((format(printf, 3, 4))) void failure_set(failure *why, const char *code,
                                                       const char *format, ...);

/* Each of these fills `why` and is false, to be used as `return fail_as(...)`. */
#define fail_as(why, ...) (failure_set(why, __VA_ARGS__), false)
/* From errno: disk_full or io_error, as "cannot <action>: <reason>". */
bool fail_errno(failure *why, const char *action);
bool fail_from_core(failure *why, const stemd_error *error);

bool failure_is(const failure *why, const char *code);

#endif
