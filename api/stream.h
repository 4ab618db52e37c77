/* A reply whose body is made as it is sent. */
#ifndef STREAM_H
#define STREAM_H

#include "api/request.h"

typedef enum { STREAM_MORE, STREAM_ENDED, STREAM_BROKEN } stream_step;

typedef struct {
    /* Appends the next bytes, and may wait for them. For STREAM_BROKEN it fills the request's
     * problem, and the client sees the connection fail. */
    stream_step (*next)(void *state, GString *out);
    /* May run after the request has ended. */
    void (*free)(void *state);
    void *state;
} stream_source;

/* A handler's last step; takes the source. Its first bytes must come without a wait: if they are
 * all, or it breaks, the reply is an ordinary one. */
bool reply_stream(request *self, unsigned status, const char *type, stream_source source);

#endif
