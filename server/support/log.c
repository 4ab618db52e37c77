#include "server/support/log.h"

#include <glib.h>
#include <stdio.h>

#include "server/support/json.h"

void log_event(const char *level, const char *event, const char *fields, ...)
{
    json_auto_t *line =
        json_pack("{s:o, s:s, s:s}", "time", json_from_time(g_get_real_time() / 1000), "level",
                  level, "event", event);
    va_list values;
    va_start(values, fields);
    json_object_update_new(line, json_vpack_ex(nullptr, 0, fields, values));
    va_end(values);
    g_autofree char *text = json_dumps(line, JSON_COMPACT | JSON_REAL_PRECISION(6));
    if (text)
        fprintf(stderr, "%s\n", text);
}

void log_failure(const char *event, const char *job_id, const failure *why)
{
    log_event("error", event, "{s:s*, s:s, s:o}", "job_id", job_id, "code", failure_name(why->code),
              "detail", json_from_bytes(why->message));
}
