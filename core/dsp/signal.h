/* Audio in memory, one row a channel. */
#ifndef SD_SIGNAL_H
#define SD_SIGNAL_H

#include "core/base/base.h"
#include "core/base/pool.h"

typedef struct {
    int channels;
    size_t length;
    float *channel[STEMD_MAX_CHANNELS];
} sd_signal;

/* Silence, owned by `arena`; check arena->failed. */
sd_signal sd_signal_alloc(sd_arena *arena, int channels, size_t length);

/* The same with samples that have yet to be set. */
sd_signal sd_signal_buffer(sd_arena *arena, int channels, size_t length);

/* A view of one channel. */
static inline sd_signal sd_signal_channel(const sd_signal *signal, int channel)
{
    return (sd_signal){
        .channels = 1, .length = signal->length, .channel = {signal->channel[channel]}};
}

/* A view of the channels whose bits are set. */
static inline sd_signal sd_signal_select(const sd_signal *signal, uint32_t channels)
{
    sd_signal some = {.length = signal->length};
    for (; channels; channels &= channels - 1)
        some.channel[some.channels++] = signal->channel[__builtin_ctz(channels)];
    return some;
}

/* A view of `length` samples from `start`. */
static inline sd_signal sd_signal_part(const sd_signal *signal, size_t start, size_t length)
{
    sd_signal part = {.channels = signal->channels, .length = length};
    for (int c = 0; c < signal->channels; c++)
        part.channel[c] = signal->channel[c] + start;
    return part;
}

/* A mean square under this is silence. */
#define SD_SILENT_POWER 1e-30

float sd_peak(const float *samples, size_t length);
double sd_sum(const float *samples, size_t length);
double sd_dot(const float *a, const float *b, size_t length);
/* About the mean, since a DC offset is no sound. */
double sd_energy_about_mean(const float *samples, size_t length);

/* The value with `share` of them below it, or 0 if there are none. Reorders them. */
float sd_quantile(float *values, size_t count, double share);

/* Copies `length` samples, fading the first `ramp` in and the last out. */
void sd_copy_with_ramps(float *to, const float *from, size_t length, size_t ramp);

/* Catmull-Rom interpolation, `x` of the way from points[1] to points[2]. */
static inline float sd_cubic(const float points[4], float x)
{
    float a = points[0], b = points[1], c = points[2], d = points[3];
    return b + x / 2 * (c - a + x * (2 * a - 5 * b + 4 * c - d + x * (3 * (b - c) + d - a)));
}

/* These share a long signal among the threads of `pool`, which may be nullptr. */
double sd_long_dot(sd_pool *pool, const float *a, const float *b, size_t length);
/* The mean square over all channels. */
double sd_signal_power(sd_pool *pool, const sd_signal *signal);
/* Of channels within 3 dB of each other, the first. */
int sd_loudest_channel(sd_pool *pool, const sd_signal *signal);
/* out = keep * out + factor * in, over the length of `in`; with `keep` zero, out may be unset. */
void sd_signal_blend(sd_pool *pool, const sd_signal *out, float keep, const sd_signal *in,
                     float factor);

/* out = whole less the first `count` of `parts`. */
void sd_signal_remainder(sd_pool *pool, const sd_signal *out, const sd_signal *whole,
                         const sd_signal *parts, int count);

#endif
