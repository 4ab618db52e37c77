#include "core/scene/flaws.h"

#include <math.h>
#include <string.h>

enum { KEPT_SILENCE = 8 }; /* moments, in which the filters ring out */

bool sd_next_silence(const float *samples, size_t length, int rate, size_t *start, size_t *end)
{
    size_t shortest = (size_t)rate / 100, from = *start;
    for (size_t t = from + shortest - 1; t < length; t += shortest) {
        if (samples[t] != 0)
            continue;
        for (*start = t; *start > from && samples[*start - 1] == 0;)
            --*start;
        for (*end = t; *end < length && samples[*end] == 0;)
            ++*end;
        if (*end - *start >= shortest)
            return true;
    }
    return false;
}

void sd_keep_silence(const float *heard, int rate, const sd_signal *made)
{
    for (size_t start = 0, end; sd_next_silence(heard, made->length, rate, &start, &end);
         start = end)
        for (int row = 0; row < made->channels; row++)
            memset(made->channel[row] + start, 0, (end - start) * sizeof(float));
}

static void remove_offset(float *samples, size_t length, int rate)
{
    double sum = sd_sum(samples, length), count = (double)length;
    for (size_t start = 0, end; sd_next_silence(samples, length, rate, &start, &end); start = end)
        count -= (double)(end - start);
    float offset = (float)(sum / fmax(count, 1));
    for (size_t t = 0; t < length;) {
        size_t start = t, end;
        if (!sd_next_silence(samples, length, rate, &start, &end))
            start = end = length;
        for (; t < start; t++)
            samples[t] -= offset;
        t = end;
    }
}

/* A click lasts a millisecond or two, and is far above all else within a voice's longest period.
 * Even a drum stroke dies away more slowly. */
static void remove_clicks(float *samples, size_t length, int rate)
{
    const float over_neighbours = 4, over_mean = 5;
    size_t cell = (size_t)rate / 1000, near = 2 * cell, far = 20 * cell;
    float least = over_mean * (float)sqrt(sd_dot(samples, samples, length) / (double)length);
    for (size_t at = 0; at < length; at += cell) {
        size_t count = SD_MIN(cell, length - at), after = SD_MIN(at + cell + near, length);
        float peak = sd_peak(samples + at, count);
        if (peak <= least)
            continue;
        size_t first = at - SD_MIN(at, far), before = at - SD_MIN(at, near);
        float around = fmaxf(sd_peak(samples + first, before - first),
                             sd_peak(samples + after, SD_MIN(far, length - after)));
        for (size_t t = before; peak > over_neighbours * around && t < after; t++)
            if (fabsf(samples[t]) > around)
                samples[t] = t ? samples[t - 1] : 0;
    }
}

typedef struct {
    const sd_signal *signal;
    int rate;
} repairing;

static void repair_channel(void *context, size_t channel, int)
{
    const repairing *run = context;
    remove_offset(run->signal->channel[channel], run->signal->length, run->rate);
    remove_clicks(run->signal->channel[channel], run->signal->length, run->rate);
}

void sd_repair(sd_pool *pool, const sd_signal *signal, int rate)
{
    sd_pool_run(pool, signal->channels, repair_channel,
                &(repairing){.signal = signal, .rate = rate});
}

/* The power of the first difference, in which hum and rumble hardly count. */
static double treble_power(const float *samples, size_t length)
{
    return sd_dot(samples, samples, length - 1) + sd_dot(samples + 1, samples + 1, length - 1) -
           2 * sd_dot(samples, samples + 1, length - 1);
}

static bool is_steady(const float *samples, size_t length, int rate)
{
    const double spread = 1.6; /* of powers: 2 dB, which white noise keeps within even at 8 kHz */
    size_t span = (size_t)rate / 10; /* whole periods of mains hum */
    double least = INFINITY, most = 0;
    for (size_t at = 0; at + span <= length && most <= spread * least; at += span) {
        double power = treble_power(samples + at, span);
        least = fmin(least, power);
        most = fmax(most, power);
    }
    return most <= spread * least;
}

int sd_lively_channels(const sd_signal *signal, int rate)
{
    int count = 0;
    for (int c = 0; c < signal->channels; c++)
        count += !is_steady(signal->channel[c], signal->length, rate);
    return count;
}

/* The samples in which this channel is silent and another is not. Marks them, unless `moments` is
 * nullptr. */
static size_t find_mutes(const sd_signal *signal, int channel, int rate, bool *moments)
{
    size_t moment = sd_moment_length(rate), total = 0;
    for (size_t start = 0, end;
         sd_next_silence(signal->channel[channel], signal->length, rate, &start, &end);
         start = end) {
        sd_signal part = sd_signal_part(signal, start, end - start);
        if (part.length < 3 * moment ||
            sd_signal_power(nullptr, &part) == 0) /* quiet 16-bit audio has short ones */
            continue;
        total += part.length;
        for (size_t i = start / moment; moments && i * moment < end; i++)
            moments[i] = true;
    }
    return total;
}

bool sd_mark_mutes(const sd_signal *signal, int rate, bool *moments)
{
    bool all_marked = true;
    for (int c = 0; c < signal->channels; c++)
        if (find_mutes(signal, c, rate, nullptr) + rate < signal->length)
            find_mutes(signal, c, rate, moments);
        else
            all_marked = false;
    return all_marked;
}

void sd_mark_silence(const sd_signal *signal, int rate, bool *moments)
{
    size_t moment = sd_moment_length(rate);
    for (size_t start = 0, end;
         sd_next_silence(signal->channel[0], signal->length, rate, &start, &end); start = end) {
        size_t first = (start + moment - 1) / moment;
        for (size_t i = first; (i + 1) * moment <= end; i++) {
            sd_signal part = sd_signal_part(signal, i * moment, moment);
            if (sd_signal_power(nullptr, &part) > 0)
                first = i + 1;
            else if (i >= first + KEPT_SILENCE)
                moments[i] = true;
        }
    }
}

void sd_mark_steady(const sd_signal *signal, int rate, sd_steady_rule rule, bool *moments)
{
    enum { SHORTEST = 100, STEP = 8 }; /* moments */
    double most = rule == SD_STEADY_AND_FAINT ? sd_signal_power(nullptr, signal) / 100 : INFINITY;
    size_t moment = sd_moment_length(rate);
    for (size_t first = 0; (first + SHORTEST) * moment <= signal->length; first += STEP) {
        sd_signal part = sd_signal_part(signal, first * moment, SHORTEST * moment);
        double power = sd_lively_channels(&part, rate) <= (rule == SD_STEADY_BUT_ONE)
                           ? sd_signal_power(nullptr, &part)
                           : 0;
        if (power > 0 && power < most)
            memset(moments + first, true, SHORTEST);
    }
}
