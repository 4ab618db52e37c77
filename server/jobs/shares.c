#include "server/jobs/shares.h"

#include <glib.h>
#include <pthread.h>

#include "server/support/json.h"

struct shares {
    int limit, owner_count;
    pthread_mutex_t mutex; /* guards the rest */
    json_int_t total;
    json_t *held; /* {owner: count}, without zeros */
};

shares *shares_new(int limit, int owner_count)
{
    shares *self = g_new(shares, 1);
    *self = (shares){.limit = limit,
                     .owner_count = owner_count,
                     .mutex = PTHREAD_MUTEX_INITIALIZER,
                     .held = json_object()};
    return self;
}

void shares_free(shares *self)
{
    json_decref(self->held);
    g_free(self);
}

static bool allows(const shares *self, const char *owner)
{
    json_int_t own = json_integer_at(self->held, owner), vacant = self->limit - self->total;
    return vacant > 0 && (own < self->limit / self->owner_count || own < vacant);
}

bool shares_take(shares *self, const char *owner)
{
    pthread_mutex_lock(&self->mutex);
    bool allowed = allows(self, owner);
    if (allowed) {
        json_count(self->held, owner, 1);
        self->total++;
    }
    pthread_mutex_unlock(&self->mutex);
    return allowed;
}

void shares_give_back(shares *self, const char *owner)
{
    pthread_mutex_lock(&self->mutex);
    json_count(self->held, owner, -1);
    self->total--;
    pthread_mutex_unlock(&self->mutex);
}

char *shares_list_full(shares *self)
{
    GString *list = g_string_new(nullptr);
    const char *owner;
    const json_t *count;
    pthread_mutex_lock(&self->mutex);
    json_object_foreach (self->held, owner, count)
        if (!allows(self, owner))
            g_string_append_printf(list, "%s ", owner);
    pthread_mutex_unlock(&self->mutex);
    return g_string_free(list, FALSE);
}
