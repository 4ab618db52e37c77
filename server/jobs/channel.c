#include "server/jobs/channel.h"

#include <poll.h>
#include <unistd.h>

#include "server/support/files.h"

bool channel_send(const channel *link, json_t *message)
{
    g_autofree char *text = json_dumps(message, JSON_LINE);
    json_decref(message);
    return text && write_all(link->fd, text, strlen(text)) && write_all(link->fd, "\n", 1);
}

/* Skips a line that a dying process left unfinished. */
static json_t *take_line(channel *link)
{
    GString *unread = link->unread;
    for (const char *end;
         (end = memchr(unread->str + link->scanned, '\n', unread->len - link->scanned));) {
        json_t *message = json_loadb(unread->str, end - unread->str, 0, nullptr);
        g_string_erase(unread, 0, end + 1 - unread->str);
        link->scanned = 0;
        if (message)
            return message;
    }
    link->scanned = unread->len;
    return nullptr;
}

json_t *channel_receive(channel *link, double seconds)
{
    if (!link->unread)
        link->unread = g_string_new(nullptr);
    for (;;) {
        json_t *message = take_line(link);
        struct pollfd readable = {.fd = link->fd, .events = POLLIN};
        if (message || link->ended || poll(&readable, 1, (int)(seconds * 1000)) <= 0)
            return message;
        char buffer[16 << 10];
        ssize_t got = read(link->fd, buffer, sizeof buffer);
        link->ended = got <= 0;
        g_string_append_len(link->unread, buffer, MAX(got, 0));
    }
}

void channel_close(channel *link)
{
    if (link->fd >= 0)
        close(link->fd);
    if (link->unread)
        g_string_free(link->unread, TRUE);
    *link = CHANNEL_CLOSED;
}
