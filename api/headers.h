/* Reading and writing HTTP header values. A header that is absent may be passed as nullptr. */
#ifndef HEADERS_H
#define HEADERS_H

#include <stdint.h>

/* Whether the value, up to its parameters, is `expected`, in any case. */
bool header_is(const char *header, const char *expected);
/* Whether a comma-separated list has an item that header_is `item`. */
bool header_lists(const char *list, const char *item);

/* The value of `; name=value`, quoted or not; nullptr if there is none. The caller frees it. */
char *header_parameter(const char *header, const char *name);

/* The file name in a Content-Disposition, without any folder; nullptr if none. The caller frees it.
 */
char *header_file_name(const char *disposition);
/* A Content-Disposition that offers a download under a UTF-8 name. The caller frees it. */
char *header_attachment(const char *file_name);

/* The Content-Type for a stem or an asset, by its extension. */
const char *header_type_of(const char *file_name);

typedef enum { RANGE_WHOLE, RANGE_PART, RANGE_UNSATISFIABLE } range_kind;

/* Anything but one well-formed byte range means the whole, as RFC 9110 allows. */
range_kind header_range(const char *header, int64_t size, int64_t *start, int64_t *length);

#endif
