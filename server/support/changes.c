#include "server/support/changes.h"

#include <glib.h>
#include <pthread.h>

#include "server/support/system.h"

enum { SLOTS = 251 };

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct slot {
    pthread_cond_t changed; /* all zeros is glibc's initialiser */
    unsigned version;
} slots[SLOTS];

static struct slot *lock_slot(const char *topic)
{
    pthread_mutex_lock(&mutex);
    return &slots[g_str_hash(topic) % SLOTS];
}

unsigned changes_version(const char *topic)
{
    unsigned version = lock_slot(topic)->version;
    pthread_mutex_unlock(&mutex);
    return version;
}

void changes_announce(const char *topic)
{
    struct slot *slot = lock_slot(topic);
    slot->version++;
    pthread_cond_broadcast(&slot->changed);
    pthread_mutex_unlock(&mutex);
}

bool changes_wait(const char *topic, unsigned seen, double seconds)
{
    struct timespec deadline = deadline_in(seconds);
    struct slot *slot = lock_slot(topic);
    while (slot->version == seen &&
           pthread_cond_clockwait(&slot->changed, &mutex, CLOCK_MONOTONIC, &deadline) == 0) {
    }
    bool moved = slot->version != seen;
    pthread_mutex_unlock(&mutex);
    return moved;
}
