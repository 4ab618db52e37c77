/* Downloads the input that a request names by URL. */
#ifndef FETCH_H
#define FETCH_H

#include "api/request.h"

/* Returns false, having filled the request's problem, to end the download. */
typedef bool (*fetch_sink)(request *self, const char *bytes, size_t size);

/* Follows redirects, as long as they are allowed too. Messages never quote the URL, which may hold
 * a signature. */
bool fetch_url(request *self, const char *url, fetch_sink sink);

#endif
