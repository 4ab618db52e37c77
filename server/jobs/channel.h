/* Lines of JSON over a stream socket, between the server and a job's process. */
#ifndef CHANNEL_H
#define CHANNEL_H

#include <glib.h>

#include "server/support/json.h"

/* Set `fd` and zero the rest. */
typedef struct {
    int fd;
    GString *unread;
    size_t scanned; /* bytes of `unread` known to hold no line end */
    bool ended;
} channel;

#define CHANNEL_CLOSED ((channel){.fd = -1})

/* Takes the reference to `message`. */
bool channel_send(const channel *link, json_t *message);
/* nullptr if nothing came for `seconds` (negative: no limit), or if the other side has `ended`. */
json_t *channel_receive(channel *link, double seconds);
/* Safe on a closed channel. */
void channel_close(channel *link);

#endif
