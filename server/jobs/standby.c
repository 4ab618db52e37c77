#include "server/jobs/standby.h"

#include "server/support/system.h"

typedef struct standby_place place;

static place *find(standby *self, const char *job_id)
{
    for (place *at = self->places; at < self->places + STANDBY_PLACES; at++)
        if (strcmp(at->job_id.text, job_id) == 0)
            return at;
    return NULL;
}

void standby_offer(standby *self, const char *job_id, channel *process)
{
    pthread_mutex_lock(&self->mutex);
    place *vacant = find(self, "");
    if (vacant) {
        *vacant = (place){.process = *process, .since = monotonic_seconds()};
        g_strlcpy(vacant->job_id.text, job_id, sizeof vacant->job_id.text);
        *process = CHANNEL_CLOSED;
    }
    pthread_mutex_unlock(&self->mutex);
}

channel standby_take(standby *self, const char *job_id)
{
    pthread_mutex_lock(&self->mutex);
    place *found = find(self, job_id);
    channel process = found ? found->process : CHANNEL_CLOSED;
    if (found)
        *found = (place){0};
    pthread_mutex_unlock(&self->mutex);
    return process;
}

void standby_dismiss(standby *self, double seconds)
{
    pthread_mutex_lock(&self->mutex);
    for (place *at = self->places; at < self->places + STANDBY_PLACES; at++)
        if (*at->job_id.text && monotonic_seconds() - at->since >= seconds) {
            channel_close(&at->process);
            *at = (place){0};
        }
    pthread_mutex_unlock(&self->mutex);
}
