/* Keeps slow clients from holding on to the server.
 *
 * libmicrohttpd times out only a connection that is wholly idle, so one that drips bytes would stay
 * for ever. Here a request's headers have a deadline, its body must keep a minimum rate, and when
 * connections run out the slowest is evicted. */
#ifndef CLIENTS_H
#define CLIENTS_H

#include <stddef.h>

typedef struct clients clients;
typedef struct client client;

typedef enum {
    CLIENT_SENDING,   /* a request's headers or body; a deadline runs */
    CLIENT_IDLE,      /* between requests, or sending the next one's headers; likewise */
    CLIENT_SERVED,    /* the server is working or waiting, which is not the client's fault */
    CLIENT_RECEIVING, /* a reply */
} client_phase;

clients *clients_start(int limit, double timeout_seconds, double idle_seconds);
void clients_stop(clients *self);
int clients_count(clients *self);

/* `fd` must stay open until client_remove. A client starts as CLIENT_SENDING. */
client *client_add(clients *all, int fd);
void client_remove(client *self);
int client_socket(const client *self);
/* Returns how long the client may now be silent; 0 for no limit. */
double client_enter(client *self, client_phase phase);
void client_count_bytes(client *self, size_t bytes);

#endif
