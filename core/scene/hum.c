#include "core/scene/hum.h"

#include "core/dsp/matrix.h"

#include <math.h>

/* A span holds whole periods of every harmonic, so that they do not disturb each other. */
enum { SPANS_PER_SECOND = 10, HARMONICS = 12, LEAST_SPANS = 30 };
/* The share of the spans in which a harmonic must show, and the weight of one span in the next's
 * fit. */
static const double LEAST_PRESENCE = 0.25, MEMORY = 0.85;

typedef struct {
    const sd_signal *signal;
    size_t span, spans;
    double turn; /* radians a sample */
    float *cosine, *sine;
    sd_complex *amplitudes, *fitted, *sums; /* spans for each channel */
    double *weights;
} harmonic;

/* How well the phase holds from one span to a later one. A note a hertz away turns it round. */
static double presence(const sd_complex *amplitudes, size_t spans, size_t lag)
{
    double sum = 0;
    for (size_t j = lag; j < spans; j++) {
        sd_complex product = amplitudes[j] * conj(amplitudes[j - lag]);
        sum += creal(product) / (sqrt(sd_norm(product)) + 1e-30);
    }
    return sum / (double)spans;
}

/* Iteratively reweighted smoothing: the pauses, in which the hum is alone, count most. */
static void follow(const sd_complex *amplitudes, size_t spans, sd_complex *fitted, sd_complex *sums,
                   double *weights)
{
    enum { ROUNDS = 3 };
    const double least_error = 0.01; /* of the hum's power */
    for (size_t j = 0; j < spans; j++)
        fitted[j] = 0;
    for (int round = 0; round < ROUNDS; round++) {
        sd_complex sum = 0;
        double total = 0, *own = weights + spans;
        for (size_t j = 0; j < spans; j++) {
            own[j] =
                sd_norm(amplitudes[j])
                    ? 1 / (sd_norm(amplitudes[j] - fitted[j]) + least_error * sd_norm(fitted[j]))
                    : 0;
            sums[j] = sum = MEMORY * sum + own[j] * amplitudes[j];
            weights[j] = total = MEMORY * total + own[j];
        }
        sum = total = 0;
        for (size_t j = spans; j-- > 0;) {
            fitted[j] = (sums[j] + sum) / (weights[j] + total + 1e-30);
            sum = MEMORY * (sum + own[j] * amplitudes[j]);
            total = MEMORY * (total + own[j]);
        }
    }
}

static void remove_from(void *context, size_t channel, int)
{
    const harmonic *run = context;
    size_t span = run->span, spans = run->spans, length = run->signal->length;
    float *samples = run->signal->channel[channel];
    sd_complex *amplitudes = run->amplitudes + channel * spans,
               *fitted = run->fitted + channel * spans;
    for (size_t j = 0; j < spans; j++)
        amplitudes[j] = (sd_dot(samples + j * span, run->cosine, span) -
                         I * sd_dot(samples + j * span, run->sine, span)) *
                        2 / (double)span * cexp(-I * run->turn * (double)(j * span));
    if (fmin(presence(amplitudes, spans, 1), presence(amplitudes, spans, 4)) < LEAST_PRESENCE)
        return;
    follow(amplitudes, spans, fitted, run->sums + channel * spans,
           run->weights + 2 * channel * spans);
    for (size_t j = 0; j * span < length; j++) {
        size_t at = SD_MIN(j, spans - 1);
        sd_complex phase = cexp(I * run->turn * (double)(j * span));
        sd_complex start = phase * (fitted[at - (at > 0)] + fitted[at]) / 2;
        sd_complex slope =
            (phase * (fitted[at] + fitted[SD_MIN(at + 1, spans - 1)]) / 2 - start) / (double)span;
        for (size_t t = 0; t < SD_MIN(span, length - j * span); t++) {
            sd_complex now = start + slope * (double)t;
            if (samples[j * span + t] != 0)
                samples[j * span + t] -=
                    (float)(creal(now) * run->cosine[t] - cimag(now) * run->sine[t]);
        }
    }
}

bool sd_remove_hum(sd_pool *pool, const sd_signal *signal, int rate)
{
    sd_arena arena = {};
    size_t span = (size_t)rate / SPANS_PER_SECOND, spans = signal->length / span,
           count = signal->channels * spans;
    if (spans < LEAST_SPANS)
        return true;
    harmonic run = {.signal = signal,
                    .span = span,
                    .spans = spans,
                    .cosine = sd_arena_buffer(&arena, span),
                    .sine = sd_arena_buffer(&arena, span),
                    .amplitudes = sd_arena_alloc(&arena, count, sizeof(sd_complex)),
                    .fitted = sd_arena_alloc(&arena, count, sizeof(sd_complex)),
                    .sums = sd_arena_alloc(&arena, count, sizeof(sd_complex)),
                    .weights = sd_arena_alloc(&arena, 2 * count, sizeof(double))};
    bool ready = !arena.failed;
    for (int i = 0; ready && i < 2 * HARMONICS; i++) {
        int hz = (i % 2 ? 60 : 50) * (1 + i / 2);
        run.turn = 2 * M_PI * hz / rate;
        for (size_t t = 0; t < span; t++) {
            run.cosine[t] = cosf((float)(run.turn * (double)t));
            run.sine[t] = sinf((float)(run.turn * (double)t));
        }
        sd_pool_run(pool, signal->channels, remove_from, &run);
    }
    sd_arena_free(&arena);
    return ready;
}
