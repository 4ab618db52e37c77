#include "core/scene/bearings.h"

#include "core/dsp/stft.h"
#include "core/spatial/direction.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* Bins are 31 Hz wide, so these span 125 Hz to 5.6 kHz. Delays are found to 8 microseconds. */
enum { WINDOW_MS = 32, FIRST_BIN = 4, BINS = 179, LAGS = 4096 };
/* Frames with the most onset, of which the clearest three in five are kept. */
enum { CANDIDATES = SD_MAX_BEARINGS * 5 / 3 };

/* A point is an onset if it stands above the sum of these: multiples of its bin's mean power, of
 * its noise floor, and of the echo of earlier frames, which decays by so much a frame. */
static const float OVER_MEAN = 0.03F, OVER_FLOOR = 20, OVER_ECHO = 3, ECHO_DECAY = 0.7F;
static const double FLOOR_QUANTILE = 0.1;

typedef struct {
    sd_spectrogram x, wanted;            /* the second may have no channels */
    float scales[STEMD_MAX_MICROPHONES]; /* of each channel's powers */
    float *weights;                      /* a row for each bin */
    float *rows;                         /* two for each thread */
    size_t frames[CANDIDATES];
    sd_bearing found[CANDIDATES];
    sd_direction_finder *finders; /* for each thread */
} search;

static void sum_powers(const search *run, const sd_spectrogram *x, size_t bin, float *power)
{
    memset(power, 0, x->frames * sizeof *power);
    for (int c = 0; c < x->channels; c++) {
        const float *re = sd_spectrogram_row(x, bin, c), *im = re + x->stride;
        for (size_t j = 0; j < x->frames; j++)
            power[j] += run->scales[c] * (re[j] * re[j] + im[j] * im[j]);
    }
}

static void weigh_onsets(void *context, size_t index, int thread)
{
    const search *run = context;
    size_t bin = FIRST_BIN + index, frames = run->x.frames, stride = run->x.stride;
    float *power = run->rows + 2 * thread * stride, *sorted = power + stride;
    float *weights = run->weights + bin * stride, mean = 0, echo = 0;
    sum_powers(run, &run->x, bin, power);
    sum_powers(run, run->wanted.channels ? &run->wanted : &run->x, bin, weights);
    for (size_t j = 0; j < frames; j++)
        mean += (sorted[j] = power[j]) / (float)frames;
    float least = OVER_MEAN * mean + OVER_FLOOR * sd_quantile(sorted, frames, FLOOR_QUANTILE);
    for (size_t j = 0; j < frames; j++) {
        echo = j < 2 ? 0 : SD_MAX(ECHO_DECAY * echo, power[j - 2]); /* the last not to overlap */
        float share = SD_MIN(weights[j], power[j]) / (power[j] + least + OVER_ECHO * echo + 1e-20F);
        weights[j] = share * share;
    }
}

/* The mode, by iteratively reweighted means, so that a second talker does not pull it aside. */
static float usual_balance(const float *balances, const float *weights, size_t bins)
{
    const float width = 0.25F;
    float mode = 0;
    for (int round = 0; round < 5; round++) {
        float sum = 0, total = 1e-9F;
        for (size_t k = FIRST_BIN; k < bins; k++) {
            float distance = round ? (balances[k] - mode) / width : 0;
            float weight = weights[k] / ((1 + distance * distance) * (1 + distance * distance));
            sum += weight * balances[k];
            total += weight;
        }
        mode = sum / total;
    }
    return mode;
}

static float complex point(const search *run, size_t bin, int channel, size_t frame)
{
    const float *re = sd_spectrogram_row(&run->x, bin, channel) + frame;
    return sqrtf(run->scales[channel]) * __builtin_complex(re[0], re[run->x.stride]);
}

static void compare(const search *run, size_t frame, int channel, int thread, sd_bearing *bearing)
{
    float complex phases[BINS][2] = {};
    float weights[BINS], balances[BINS], total = 1e-9F, peak = 0;
    for (size_t k = FIRST_BIN; k < run->x.bins; k++) {
        float complex first = point(run, k, 0, frame), other = point(run, k, channel, frame);
        float complex cross = sd_times(other, conjf(first));
        total += weights[k] = run->weights[k * run->x.stride + frame];
        phases[k][0] = weights[k];
        phases[k][1] = cross / (sqrtf(sd_power(cross)) + 1e-20F);
        balances[k] =
            (sd_power(first) - sd_power(other)) / (sd_power(first) + sd_power(other) + 1e-20F);
    }
    double step = sd_gcc_phat_delay(&run->finders[thread], *phases, 2, 0, 1);
    float complex turn = (float complex)cexp(I * step),
                  undo = (float complex)cexp(I * step * FIRST_BIN);
    for (size_t k = FIRST_BIN; k < run->x.bins; k++) {
        float agreement = crealf(sd_times(phases[k][1], undo));
        peak += weights[k] * agreement;
        weights[k] *= expf(2 * (agreement - 1));
        undo = sd_times(undo, turn);
    }
    bearing->delay[channel] = (float)(remainder(step / (2 * M_PI), 1) * 1000 * WINDOW_MS);
    bearing->balance[channel] = usual_balance(balances, weights, run->x.bins);
    bearing->coherence += peak / total / (float)(run->x.channels - 1);
    bearing->clarity += peak * peak / total;
}

static void take_bearing(void *context, size_t index, int thread)
{
    search *run = context;
    for (int c = 1; c < run->x.channels; c++)
        compare(run, run->frames[index], c, thread, &run->found[index]);
}

/* Returns how many. */
static size_t pick_frames(search *run)
{
    size_t frames = run->x.frames, count = 0;
    float *totals = run->rows, *sorted = totals + run->x.stride;
    memset(totals, 0, frames * sizeof *totals);
    for (size_t bin = FIRST_BIN; bin < run->x.bins; bin++)
        for (size_t j = 0; j < frames; j++)
            totals[j] += run->weights[bin * run->x.stride + j];
    memcpy(sorted, totals, frames * sizeof *sorted);
    float least = sd_quantile(sorted, frames, fmax(1 - CANDIDATES / (double)frames, 0.5));
    for (size_t j = 0; j < frames && count < CANDIDATES; j++)
        if (totals[j] > least)
            run->frames[count++] = j;
    return count;
}

static int clearer_first(const void *first, const void *second)
{
    const sd_bearing *a = first, *b = second;
    return (a->clarity < b->clarity) - (a->clarity > b->clarity);
}

static void take(search *run, const sd_stft *stft, const sd_signal *mix, const sd_signal *wanted,
                 sd_bearings *bearings)
{
    sd_stft_forward(stft, mix, &run->x);
    if (wanted)
        sd_stft_forward(stft, wanted, &run->wanted);
    for (int c = 0; c < mix->channels; c++) {
        double energy = SD_SILENT_POWER;
        for (size_t bin = FIRST_BIN; bin < run->x.bins; bin++) {
            const float *row = sd_spectrogram_row(&run->x, bin, c);
            energy += sd_dot(row, row, 2 * run->x.stride);
        }
        run->scales[c] = (float)((double)(run->x.bins * run->x.frames) / energy);
    }
    sd_pool_run(stft->pool, run->x.bins - FIRST_BIN, weigh_onsets, run);
    size_t count = pick_frames(run);
    sd_pool_run(stft->pool, count, take_bearing, run);
    qsort(run->found, count, sizeof *run->found, clearer_first);
    bearings->count = (int)(count * SD_MAX_BEARINGS / CANDIDATES);
    bearings->channels = mix->channels;
    memcpy(bearings->items, run->found, bearings->count * sizeof *run->found);
}

bool sd_take_bearings(sd_pool *pool, const sd_signal *mix, const sd_signal *wanted, int rate,
                      sd_bearings *bearings)
{
    assert(mix->channels > 1);
    sd_arena arena = {};
    size_t size = sd_fft_fast_size((size_t)rate * WINDOW_MS / 1000),
           threads = sd_pool_threads(pool);
    sd_stft *stft = sd_stft_create(SD_WINDOW_HANN, size, size / 2, pool);
    sd_fft *fft = sd_fft_create(LAGS);
    search *run = sd_arena_alloc(&arena, 1, sizeof *run);
    if (stft && run) {
        run->x = sd_spectrogram_alloc(&arena, SD_MIN(BINS, stft->bins),
                                      sd_stft_frames(stft, mix->length), mix->channels);
        if (wanted)
            run->wanted = sd_spectrogram_alloc(&arena, run->x.bins, run->x.frames, mix->channels);
        run->weights = sd_arena_buffer(&arena, run->x.bins * run->x.stride);
        run->rows = sd_arena_buffer(&arena, 2 * threads * run->x.stride);
        run->finders = sd_arena_alloc(&arena, threads, sizeof *run->finders);
        for (size_t thread = 0; run->finders && thread < threads; thread++)
            run->finders[thread] = sd_direction_finder_alloc(fft, LAGS, run->x.bins, &arena);
    }
    bool ready = stft && fft && run && !arena.failed;
    if (ready)
        take(run, stft, mix, wanted, bearings);
    sd_fft_destroy(fft);
    sd_stft_destroy(stft);
    sd_arena_free(&arena);
    return ready;
}
