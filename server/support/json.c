#include "server/support/json.h"

#include <glib.h>
#include <math.h>

json_t *json_from_bytes(const char *bytes)
{
    if (!bytes)
        return json_null();
    g_autofree char *text = g_utf8_make_valid(bytes, -1);
    return json_string(text);
}

json_t *json_from_strings(const char *const *strings, size_t count)
{
    json_t *array = json_array();
    for (size_t i = 0; i < count; i++)
        json_array_append_new(array, json_from_bytes(strings[i]));
    return array;
}

json_t *json_from_double(double value)
{
    return isfinite(value) ? json_real(value) : json_null();
}

json_t *json_from_time(json_int_t milliseconds)
{
    time_t seconds = milliseconds / 1000;
    struct tm utc;
    char text[32];
    if (milliseconds == 0 || !strftime(text, sizeof text, "%FT%T", gmtime_r(&seconds, &utc)))
        return json_null();
    return json_sprintf("%s.%03dZ", text, (int)(milliseconds % 1000));
}

const char *json_text_at(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key));
}

json_int_t json_integer_at(const json_t *object, const char *key)
{
    return json_integer_value(json_object_get(object, key));
}

double json_number_at(const json_t *object, const char *key)
{
    return json_number_value(json_object_get(object, key));
}

json_int_t json_count(json_t *object, const char *key, int change)
{
    json_int_t count = json_integer_at(object, key) + change;
    if (count)
        json_object_set_new(object, key, json_integer(count));
    else
        json_object_del(object, key);
    return count;
}
