/* A streaming parser for multipart/form-data (RFC 7578), in bounded memory. How the body is cut
 * into chunks never changes what the handler is told. */
#ifndef MULTIPART_H
#define MULTIPART_H

#include "server/support/failure.h"

/* A callback that returns false has filled `why`, and ends the parse. */
typedef struct {
    void *context;
    /* `file_name` is nullptr if the part names none. */
    bool (*begin)(void *context, const char *name, const char *file_name, failure *why);
    bool (*data)(void *context, const char *bytes, size_t size, failure *why);
    bool (*end)(void *context, failure *why);
} multipart_handler;

typedef struct multipart multipart;

multipart *multipart_open(const char *content_type, const multipart_handler *handler, failure *why);
bool multipart_feed(multipart *self, const char *bytes, size_t size, failure *why);
/* Fails if the body stopped short of its closing boundary. */
bool multipart_finish(const multipart *self, failure *why);
void multipart_close(multipart *self);

#endif
