#include "core/dsp/resampler.h"

#include <pthread.h>
#include <soxr.h>
#include <stdlib.h>
#include <string.h>

static bool start(sd_resampler *self)
{
    /* soxr sets up process-wide tables without a lock of its own. */
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    soxr_quality_spec_t quality = soxr_quality_spec(SOXR_HQ, 0);
    pthread_mutex_lock(&lock);
    self->state = soxr_create(self->from, self->to, 1, nullptr, nullptr, &quality, nullptr);
    pthread_mutex_unlock(&lock);
    return self->state;
}

bool sd_resampler_push(sd_resampler *self, const float *in, size_t count, bool last,
                       sd_delay_line *out)
{
    enum { RUN = 8192 };
    if (self->from == self->to)
        return sd_delay_line_append(out, in, count);
    if (!self->state && !start(self))
        return false;
    for (size_t made = RUN; count || (last && made);) {
        float samples[RUN];
        size_t used = 0;
        bool draining = !count;
        if (soxr_process(self->state, draining ? nullptr : in, count, &used, samples, RUN, &made) ||
            !sd_delay_line_append(out, samples, made))
            return false;
        in += used;
        count -= used;
        made += !draining;
    }
    return true;
}

void sd_resampler_reset(sd_resampler *self)
{
    soxr_delete(self->state);
    self->state = nullptr;
}

bool sd_resample(const float *in, size_t in_length, double in_rate, float *out, size_t out_length,
                 double out_rate)
{
    sd_resampler resampler = {.from = in_rate, .to = out_rate};
    sd_delay_line line = {};
    bool done = sd_resampler_push(&resampler, in, in_length, true, &line);
    sd_delay_line_read(&line, 0, 1, out, out_length);
    sd_resampler_reset(&resampler);
    free(line.samples);
    return done;
}
