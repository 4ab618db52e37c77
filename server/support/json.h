/* Small additions to jansson. */
#ifndef SUPPORT_JSON_H
#define SUPPORT_JSON_H

#include <jansson.h>

/* Fifteen digits print 1.94 as 1.94, and still show a cost falling in its last iterations. */
#define JSON_LINE (JSON_COMPACT | JSON_ENCODE_ANY | JSON_REAL_PRECISION(15))
#define JSON_PRETTY (JSON_INDENT(2) | JSON_REAL_PRECISION(15))

/* A string from any bytes: what is not UTF-8 becomes U+FFFD. JSON null for nullptr. */
json_t *json_from_bytes(const char *bytes);
json_t *json_from_strings(const char *const *strings, size_t count);
/* JSON null for NaN and infinity. */
json_t *json_from_double(double value);
/* RFC 3339, from milliseconds since 1970. JSON null for 0. */
json_t *json_from_time(json_int_t milliseconds);

/* Members of an object; nullptr or 0 when missing or of another type. */
const char *json_text_at(const json_t *object, const char *key);
json_int_t json_integer_at(const json_t *object, const char *key);
double json_number_at(const json_t *object, const char *key);

/* Adds to a member that counts something, and removes it at zero. Returns the new count. */
json_int_t json_count(json_t *object, const char *key, int change);

#endif
