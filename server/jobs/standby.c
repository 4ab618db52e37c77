#include "server/jobs/standby.h"

#include "server/support/system.h"

typedef struct standby_slot slot;

static slot *find(standby *self, const char *job_id)
{
    for (slot *at = self->slots; at < self->slots + STANDBY_SLOTS; at++)
        if (strcmp(at->job_id.text, job_id) == 0)
            return at;
    return nullptr;
}

void standby_offer(standby *self, const char *job_id, channel *process)
{
    pthread_mutex_lock(&self->mutex);
    slot *vacant = find(self, "");
    if (vacant) {
        *vacant = (slot){.process = *process, .since = monotonic_seconds()};
        g_strlcpy(vacant->job_id.text, job_id, sizeof vacant->job_id.text);
        *process = CHANNEL_CLOSED;
    }
    pthread_mutex_unlock(&self->mutex);
}

channel standby_take(standby *self, const char *job_id)
{
    pthread_mutex_lock(&self->mutex);
    slot *found = find(self, job_id);
    channel process = found ? found->process : CHANNEL_CLOSED;
    if (found)
        *found = (slot){};
    pthread_mutex_unlock(&self->mutex);
    return process;
}

void standby_expire(standby *self, double seconds)
{
    pthread_mutex_lock(&self->mutex);
    for (slot *at = self->slots; at < self->slots + STANDBY_SLOTS; at++)
        if (*at->job_id.text && monotonic_seconds() - at->since >= seconds) {
            channel_close(&at->process);
            *at = (slot){};
        }
    pthread_mutex_unlock(&self->mutex);
}
