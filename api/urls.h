/* URLs that settings and callers give. They are judged as parsed, never as text. */
#ifndef URLS_H
#define URLS_H

#include <curl/curl.h>

#include "server/support/failure.h"

/* Whether it is http or https, with no user, query or fragment. */
bool url_is_base(const char *url);

/* Fails unless `url` has the scheme, host and port of one of the bases in the list `allowed`, and
 * a path at or under its path. Connects to nothing. */
bool url_check(const char *allowed, const char *url, failure *why);

/* A handle for a URL that passes url_check, or nullptr. It follows no redirect. */
CURL *url_open(const char *allowed, const char *url, failure *why);

/* Where a redirect from `url` leads; nullptr if nowhere. The caller frees it. */
char *url_resolve(const char *url, const char *location);
/* The last segment of the path, decoded. The caller frees it. */
char *url_file_name(const char *url);

#endif
