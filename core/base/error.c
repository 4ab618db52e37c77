#include "core/base/base.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

const char *stemd_status_code(stemd_status status)
{
    static const char *const codes[] = {
        [STEMD_OK] = "ok",
        [STEMD_ERR_OPTION] = "invalid_option",
        [STEMD_ERR_INPUT] = "invalid_input",
        [STEMD_ERR_LIMIT] = "limit_exceeded",
        [STEMD_ERR_UNSUITABLE] = "unsuitable_audio",
        [STEMD_ERR_MODEL] = "invalid_model",
        [STEMD_ERR_IO] = "io_error",
        [STEMD_ERR_MEMORY] = "out_of_memory",
        [STEMD_ERR_CANCELLED] = "cancelled",
    };
    return codes[status];
}

stemd_status stemd_fail(stemd_error *error, stemd_status status, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error->message, sizeof error->message, format, arguments);
    va_end(arguments);
    error->status = status;
    error->system_error = 0;
    return status;
}

stemd_status sd_fail_errno(stemd_error *error, const char *format, ...)
{
    int cause = errno;
    char what[STEMD_MESSAGE_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(what, sizeof what, format, arguments);
    va_end(arguments);
    stemd_fail(error, STEMD_ERR_IO, "%s: %s", what, strerror(cause));
    error->system_error = cause;
    return STEMD_ERR_IO;
}

void sd_warn(stemd_warnings *warnings, const char *code, const char *format, ...)
{
    for (int i = 0; i < warnings->count; i++)
        if (strcmp(warnings->items[i].code, code) == 0)
            return;
    if (warnings->count == (int)SD_COUNT(warnings->items))
        return;
    stemd_warning *warning = &warnings->items[warnings->count++];
    snprintf(warning->code, sizeof warning->code, "%s", code);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(warning->message, sizeof warning->message, format, arguments);
    va_end(arguments);
}

void sd_warn_more(stemd_warnings *warnings, const char *code, const char *format, ...)
{
    static const char others[] = "; and so on";
    char text[STEMD_MESSAGE_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    sd_warn(warnings, code, "%s", text);
    for (stemd_warning *item = warnings->items; item < warnings->items + warnings->count; item++) {
        size_t length = strlen(item->message), room = sizeof item->message - length;
        if (strcmp(item->code, code) != 0 || strstr(item->message, text) ||
            strstr(item->message, others))
            continue;
        if (strlen("; ") + strlen(text) + sizeof others <= room)
            snprintf(item->message + length, room, "; %s", text);
        else if (sizeof others <= room)
            memcpy(item->message + length, others, sizeof others);
    }
}
