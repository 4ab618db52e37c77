/* Two ticket locks in a row, each with several holders: the owner's own, then everyone's. */
#include "server/jobs/turnstile.h"

#include <glib.h>
#include <pthread.h>

#include "server/support/json.h"

#define EVERYONE ""

struct turnstile {
    int places;
    pthread_mutex_t mutex; /* guards the rest */
    pthread_cond_t moved;
    json_t *issued, *returned; /* tickets, by owner */
};

turnstile *turnstile_new(int places)
{
    turnstile *self = g_new(turnstile, 1);
    *self = (turnstile){.places = places,
                        .mutex = PTHREAD_MUTEX_INITIALIZER,
                        .moved = PTHREAD_COND_INITIALIZER,
                        .issued = json_object(),
                        .returned = json_object()};
    return self;
}

void turnstile_free(turnstile *self)
{
    json_decref(self->issued);
    json_decref(self->returned);
    g_free(self);
}

static void wait_in_line(turnstile *self, const char *line)
{
    json_int_t ticket = json_count(self->issued, line, 1);
    while (ticket > json_integer_at(self->returned, line) + self->places)
        pthread_cond_wait(&self->moved, &self->mutex);
}

void turnstile_enter(turnstile *self, const char *owner)
{
    pthread_mutex_lock(&self->mutex);
    wait_in_line(self, owner);
    wait_in_line(self, EVERYONE);
    pthread_mutex_unlock(&self->mutex);
}

void turnstile_leave(turnstile *self, const char *owner)
{
    pthread_mutex_lock(&self->mutex);
    json_count(self->returned, owner, 1);
    json_count(self->returned, EVERYONE, 1);
    pthread_cond_broadcast(&self->moved);
    pthread_mutex_unlock(&self->mutex);
}
