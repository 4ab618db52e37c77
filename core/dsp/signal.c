#include "core/dsp/signal.h"

#include <cblas.h>
#include <pthread.h>
#include <soxr.h>
#include <string.h>

sd_signal sd_signal_alloc(sd_arena *arena, int channels, size_t length)
{
    sd_signal signal = {.channels = channels, .length = length};
    size_t stride = sd_padded(length);
    float *samples = sd_arena_floats(arena, channels * stride);
    for (int c = 0; samples && c < channels; c++)
        signal.channel[c] = samples + c * stride;
    return signal;
}

double sd_dot(const float *a, const float *b, size_t length)
{
    enum { RUN = 4096 }; /* short enough to sum in single precision */
    double sum = 0;
    for (size_t start = 0; start < length; start += RUN)
        sum += cblas_sdot((int)SD_MIN(RUN, length - start), a + start, 1, b + start, 1);
    return sum;
}

double sd_signal_power(const sd_signal *signal)
{
    double energy = 0;
    for (int c = 0; c < signal->channels; c++)
        energy += sd_dot(signal->channel[c], signal->channel[c], signal->length);
    return energy / SD_MAX((double)signal->length * signal->channels, 1);
}

int sd_loudest_channel(const sd_signal *signal)
{
    int loudest = 0;
    double most = 0;
    for (int c = 0; c < signal->channels; c++) {
        double energy = sd_dot(signal->channel[c], signal->channel[c], signal->length);
        if (energy > 2 * most) {
            most = energy;
            loudest = c;
        }
    }
    return loudest;
}

bool sd_resample(const float *in, size_t in_length, double in_rate, float *out, size_t out_length,
                 double out_rate)
{
    size_t done = SD_MIN(in_length, out_length);
    if (in_rate == out_rate) {
        memcpy(out, in, done * sizeof *out);
    } else {
        /* soxr sets up process-wide tables without a lock of its own. */
        static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
        soxr_quality_spec_t quality = soxr_quality_spec(SOXR_HQ, 0);
        pthread_mutex_lock(&lock);
        soxr_t resampler = soxr_create(in_rate, out_rate, 1, NULL, NULL, &quality, NULL);
        pthread_mutex_unlock(&lock);
        size_t flushed = 0, used = 0;
        bool failed =
            !resampler || soxr_process(resampler, in, in_length, &used, out, out_length, &done) ||
            soxr_process(resampler, NULL, 0, NULL, out + done, out_length - done, &flushed);
        soxr_delete(resampler);
        if (failed)
            return false;
        done += flushed;
    }
    memset(out + done, 0, (out_length - done) * sizeof *out);
    return true;
}
