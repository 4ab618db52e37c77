#include "core/dsp/signal.h"

#include "core/kernels/kernels.h"

#include <cblas.h>
#include <math.h>
#include <string.h>

static sd_signal signal_in(float *samples, int channels, size_t length)
{
    assert(channels <= STEMD_MAX_CHANNELS);
    sd_signal signal = {.channels = channels, .length = length};
    for (int c = 0; samples && c < channels; c++)
        signal.channel[c] = samples + c * sd_padded(length);
    return signal;
}

sd_signal sd_signal_alloc(sd_arena *arena, int channels, size_t length)
{
    return signal_in(sd_arena_floats(arena, channels * sd_padded(length)), channels, length);
}

sd_signal sd_signal_buffer(sd_arena *arena, int channels, size_t length)
{
    return signal_in(sd_arena_buffer(arena, channels * sd_padded(length)), channels, length);
}

double sd_dot(const float *a, const float *b, size_t length)
{
    enum { RUN = 4096 }; /* short enough to sum in single precision */
    double sum = 0;
    for (size_t start = 0; start < length; start += RUN)
        sum += cblas_sdot((int)SD_MIN(RUN, length - start), a + start, 1, b + start, 1);
    return sum;
}

/* Magnitudes order as their bits do, and only that comparison vectorises. */
float sd_peak(const float *samples, size_t length)
{
    int32_t most = 0;
    for (size_t t = 0; t < length; t++) {
        int32_t bits;
        memcpy(&bits, samples + t, sizeof bits);
        most = SD_MAX(most, bits & INT32_MAX);
    }
    float peak;
    memcpy(&peak, &most, sizeof peak);
    return peak;
}

double sd_sum(const float *samples, size_t length)
{
    enum { RUN = 256 * SD_LANES }; /* short enough to sum in single precision */
    double sum = 0;
    size_t t = 0;
    while (t + SD_LANES <= length) {
        float sums[SD_LANES] = {};
        for (size_t end = SD_MIN(t + RUN, length); t + SD_LANES <= end; t += SD_LANES)
            for (size_t lane = 0; lane < SD_LANES; lane++)
                sums[lane] += samples[t + lane];
        for (size_t lane = 0; lane < SD_LANES; lane++)
            sum += sums[lane];
    }
    for (; t < length; t++)
        sum += samples[t];
    return sum;
}

double sd_energy_about_mean(const float *samples, size_t length)
{
    double sum = sd_sum(samples, length);
    return fmax(sd_dot(samples, samples, length) - sum * sum / (double)length, 0);
}

/* Hoare's selection. */
float sd_quantile(float *values, size_t count, double share)
{
    if (!count)
        return 0;
    ptrdiff_t low = 0, high = (ptrdiff_t)count - 1;
    ptrdiff_t rank = SD_MIN((ptrdiff_t)(SD_MAX(share, 0) * (double)count), high);
    while (low < high) {
        float pivot = values[rank];
        ptrdiff_t i = low, j = high;
        while (i <= j) {
            while (values[i] < pivot)
                i++;
            while (pivot < values[j])
                j--;
            if (i > j)
                break;
            float swapped = values[i];
            values[i++] = values[j];
            values[j--] = swapped;
        }
        low = j < rank ? i : low;
        high = rank < i ? j : high;
    }
    return values[rank];
}

void sd_copy_with_ramps(float *to, const float *from, size_t length, size_t ramp)
{
    memcpy(to, from, length * sizeof *to);
    for (size_t t = 0; t < ramp; t++) {
        to[t] *= (float)t / (float)ramp;
        to[length - 1 - t] *= (float)t / (float)ramp;
    }
}

typedef struct {
    const float *a, *b;
    size_t length;
    double sums[SD_CHUNKS];
} long_dot;

static void dot_chunk(void *context, size_t chunk, int)
{
    long_dot *run = context;
    size_t first, end;
    sd_chunk_range(run->length, chunk, &first, &end);
    run->sums[chunk] = sd_dot(run->a + first, run->b + first, end - first);
}

double sd_long_dot(sd_pool *pool, const float *a, const float *b, size_t length)
{
    long_dot run = {.a = a, .b = b, .length = length};
    sd_pool_run(pool, SD_CHUNKS, dot_chunk, &run);
    for (int chunk = 1; chunk < SD_CHUNKS; chunk++)
        run.sums[0] += run.sums[chunk];
    return run.sums[0];
}

double sd_signal_power(sd_pool *pool, const sd_signal *signal)
{
    double energy = 0;
    for (int c = 0; c < signal->channels; c++)
        energy += sd_long_dot(pool, signal->channel[c], signal->channel[c], signal->length);
    return energy / SD_MAX((double)signal->length * signal->channels, 1);
}

int sd_loudest_channel(sd_pool *pool, const sd_signal *signal)
{
    int loudest = 0;
    double most = 0;
    for (int c = 0; c < signal->channels; c++) {
        double energy = sd_long_dot(pool, signal->channel[c], signal->channel[c], signal->length);
        if (energy > 2 * most) {
            most = energy;
            loudest = c;
        }
    }
    return loudest;
}

typedef struct {
    const sd_signal *out, *in;
    float keep, factor;
} blending;

static void blend_chunk(void *context, size_t chunk, int)
{
    const blending *run = context;
    size_t first, end;
    sd_chunk_range(run->in->length, chunk, &first, &end);
    for (int c = 0; c < run->in->channels; c++)
        sd_kernels()->blend(run->out->channel[c] + first, run->keep, run->in->channel[c] + first,
                            run->factor, end - first);
}

void sd_signal_blend(sd_pool *pool, const sd_signal *out, float keep, const sd_signal *in,
                     float factor)
{
    assert(out->channels >= in->channels && out->length >= in->length);
    sd_pool_run(pool, SD_CHUNKS, blend_chunk,
                &(blending){.out = out, .in = in, .keep = keep, .factor = factor});
}

void sd_signal_remainder(sd_pool *pool, const sd_signal *out, const sd_signal *whole,
                         const sd_signal *parts, int count)
{
    sd_signal_blend(pool, out, 0, whole, 1);
    for (int n = 0; n < count; n++)
        sd_signal_blend(pool, out, 1, &parts[n], -1);
}
