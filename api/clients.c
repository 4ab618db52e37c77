#include "api/clients.h"

#include <glib.h>
#include <math.h>
#include <stdatomic.h>
#include <sys/socket.h>

#include "server/support/changes.h"
#include "server/support/system.h"

#define TOPIC_CLIENTS "clients"
#define CHECK_SECONDS 0.5
#define MIN_BYTES_PER_SECOND 1000.0

struct client {
    GList link;
    clients *all;
    int fd;
    bool dropped;
    client_phase phase;
    double since, deadline, bytes;
};

struct clients {
    int limit;
    double timeout, idle_timeout;
    pthread_t watcher;
    atomic_bool stopping;
    pthread_mutex_t mutex; /* guards the rest, and every client */
    GQueue members;
    int live;
};

/* The connection's own thread then sees the end of its socket, and cleans up. */
static void drop(client *self)
{
    shutdown(self->fd, SHUT_RDWR);
    self->dropped = true;
    self->all->live--;
}

static void *watch(void *context)
{
    clients *self = context;
    unsigned version = changes_version(TOPIC_CLIENTS);
    while (!self->stopping) {
        pthread_mutex_lock(&self->mutex);
        double now = monotonic_seconds();
        for (GList *link = self->members.head; link; link = link->next) {
            client *member = link->data;
            bool has_deadline = member->phase == CLIENT_SENDING || member->phase == CLIENT_IDLE;
            if (!member->dropped && has_deadline && now > member->deadline)
                drop(member);
        }
        pthread_mutex_unlock(&self->mutex);
        if (changes_wait(TOPIC_CLIENTS, version, CHECK_SECONDS))
            version = changes_version(TOPIC_CLIENTS);
    }
    return nullptr;
}

clients *clients_start(int limit, double timeout_seconds, double idle_seconds)
{
    clients *self = g_new0(clients, 1);
    self->limit = limit;
    self->timeout = timeout_seconds;
    self->idle_timeout = idle_seconds;
    pthread_mutex_init(&self->mutex, nullptr);
    start_thread(&self->watcher, watch, self);
    return self;
}

void clients_stop(clients *self)
{
    self->stopping = true;
    changes_announce(TOPIC_CLIENTS);
    pthread_join(self->watcher, nullptr);
    g_free(self);
}

int clients_count(clients *self)
{
    pthread_mutex_lock(&self->mutex);
    int count = self->live;
    pthread_mutex_unlock(&self->mutex);
    return count;
}

/* Each client is credited with a second's worth of bytes, so that a new one counts as fast. */
static void drop_slowest(clients *self)
{
    client *slowest = nullptr;
    double now = monotonic_seconds(), lowest = INFINITY;
    for (GList *link = self->members.head; link; link = link->next) {
        client *member = link->data;
        double rate = (member->bytes + MIN_BYTES_PER_SECOND) / (now - member->since);
        if (!member->dropped && member->phase != CLIENT_SERVED && rate <= lowest) {
            lowest = rate;
            slowest = member;
        }
    }
    if (slowest)
        drop(slowest);
}

static double silence_allowed(const clients *all, client_phase phase)
{
    return phase == CLIENT_SERVED ? 0 : phase == CLIENT_IDLE ? all->idle_timeout : all->timeout;
}

static void begin_phase(client *self, client_phase phase)
{
    self->phase = phase;
    self->since = monotonic_seconds();
    self->deadline = self->since + silence_allowed(self->all, phase);
    self->bytes = 0;
}

client *client_add(clients *all, int fd)
{
    client *self = g_new0(client, 1);
    *self = (client){.link.data = self, .all = all, .fd = fd};
    begin_phase(self, CLIENT_SENDING);
    pthread_mutex_lock(&all->mutex);
    if (all->live >= all->limit)
        drop_slowest(all);
    g_queue_push_tail_link(&all->members, &self->link);
    all->live++;
    pthread_mutex_unlock(&all->mutex);
    return self;
}

void client_remove(client *self)
{
    pthread_mutex_lock(&self->all->mutex);
    g_queue_unlink(&self->all->members, &self->link);
    self->all->live -= !self->dropped;
    pthread_mutex_unlock(&self->all->mutex);
    g_free(self);
}

int client_socket(const client *self)
{
    return self->fd;
}

double client_enter(client *self, client_phase phase)
{
    pthread_mutex_lock(&self->all->mutex);
    begin_phase(self, phase);
    pthread_mutex_unlock(&self->all->mutex);
    return silence_allowed(self->all, phase);
}

void client_count_bytes(client *self, size_t bytes)
{
    pthread_mutex_lock(&self->all->mutex);
    self->bytes += (double)bytes;
    self->deadline = fmin(self->deadline + (double)bytes / MIN_BYTES_PER_SECOND,
                          monotonic_seconds() + self->all->timeout);
    pthread_mutex_unlock(&self->all->mutex);
}
