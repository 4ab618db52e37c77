#include "core/scene/interludes.h"

#include "core/scene/flaws.h"

#include <cblas.h>
#include <math.h>
#include <string.h>

/* Bins are 31 Hz wide. Each moment is compared with those that are 1 to NEIGHBOURS steps away. */
enum { FIRST_BIN = 6, BINS = 120, STEP = 4, NEIGHBOURS = 4 };
/* Two cues, and the value of each that is evidence neither way. The mean |sine| of the phase
 * difference is 0 for a pan pot, up to 0.4 for wide productions, and 0.3 to 0.64 for spaced
 * microphones. The mean product of two moments' sines is under 0.02 for songs, and usually over
 * that for talkers. */
static const double EVEN_SINE = 0.42, SINE_SCALE = 0.12, EVEN_PRODUCT = 0.015;

/* Fills rows of weights, and of weighted sines. */
static void measure_sines(const sd_stft *stft, const sd_signal *mix, size_t moment,
                          float complex *first, float *weights, float *sines)
{
    for (size_t at = 0; at < mix->length; at += moment) {
        sd_stft_analyse(stft, mix->channel[0] + at, mix->length - at, 1, first, 0);
        const float complex *second =
            sd_stft_frame(stft, mix->channel[1] + at, mix->length - at, 1, 0);
        for (size_t k = FIRST_BIN; k < FIRST_BIN + BINS; k++) {
            float magnitude = sqrtf(sd_power(first[k])) * sqrtf(sd_power(second[k])) + 1e-30F;
            *weights = sqrtf(sqrtf(magnitude));
            *sines++ = *weights++ * (cimagf(sd_times(first[k], conjf(second[k]))) / magnitude);
        }
    }
}

bool sd_measure_panning(const sd_signal *mix, int rate, float *moments)
{
    sd_arena arena = {};
    size_t moment = sd_moment_length(rate), size = sd_fft_fast_size(moment),
           count = (mix->length + moment - 1) / moment;
    sd_stft *stft = sd_stft_create(SD_WINDOW_HANN, size, size / 2, nullptr);
    float complex *first = sd_arena_alloc(&arena, sd_padded(size / 2 + 1), sizeof *first);
    float *weights = sd_arena_buffer(&arena, count * BINS),
          *sines = sd_arena_buffer(&arena, count * BINS);
    bool ready = stft && !arena.failed;
    if (ready)
        measure_sines(stft, mix, moment, first, weights, sines);
    for (size_t i = 0; ready && i < count; i++) {
        double sum = 0, total = 1e-30;
        for (size_t j = i - STEP * SD_MIN(NEIGHBOURS, i / STEP);
             j < SD_MIN(i + STEP * NEIGHBOURS + 1, count); j += STEP)
            if (j != i) {
                sum += sd_dot(sines + i * BINS, sines + j * BINS, BINS);
                total += sd_dot(weights + i * BINS, weights + j * BINS, BINS);
            }
        double sine =
            cblas_sasum(BINS, sines + i * BINS, 1) / cblas_sasum(BINS, weights + i * BINS, 1);
        /* A muted channel has no phase. */
        moments[i] =
            weights[i * BINS] < 1e-7F
                ? -1
                : (float)fmax(
                      fmin((EVEN_SINE - sine) / SINE_SCALE + 1 - sum / total / EVEN_PRODUCT, 1),
                      -1);
    }
    sd_stft_destroy(stft);
    sd_arena_free(&arena);
    return ready;
}

/* The next span from *start on in which the evidence adds up: Page's CUSUM. */
static bool next_panned_span(const float *evidence, size_t count, size_t *start, size_t *end)
{
    const float enough = 25, lost = 20; /* moments' worth, for and then against */
    float sum = 0, most = 0;
    for (size_t i = *end = *start; i < count; i++) {
        sum += evidence[i];
        if (sum > most) {
            most = sum;
            *end = i + 1;
        }
        if (most > enough && sum < most - lost)
            break;
        if (sum < 0) {
            sum = most = 0;
            *start = i + 1;
        }
    }
    return most > enough;
}

typedef struct {
    const sd_context *context;
    sd_network *network;
    unsigned voice;
    const sd_signal *mix;
    size_t moment;
} search;

static sd_signal moments_of(const search *run, const sd_signal *signal, size_t first, size_t end)
{
    return sd_signal_part(signal, first * run->moment,
                          SD_MIN(end * run->moment, signal->length) - first * run->moment);
}

/* A talker straight ahead may pass for panned, and so be taken into a span. This counts the moments
 * at one end of [first, end) in which, on balance, the listener hears no instruments. */
static stemd_status count_talk(const search *run, size_t first, size_t end, bool from_end,
                               size_t *count)
{
    enum { PIECE = 500 / SD_MOMENT_MS };
    const double least_share = 0.02; /* of the mean power, for instruments to be playing */
    sd_signal heard = moments_of(run, run->mix, first, end);
    sd_signal voice = sd_signal_buffer(&run->network->arena, heard.channels, heard.length);
    if (run->network->arena.failed)
        return sd_out_of_memory(run->context->error);
    /* In short pieces: just after a song, the listener takes talk for more of it. */
    for (size_t done = 0, piece; done < end - first; done += piece) {
        piece = SD_MIN(PIECE, end - first - done);
        size_t at = from_end ? end - first - done - piece : done;
        sd_signal in = moments_of(run, &heard, at, at + piece),
                  out = moments_of(run, &voice, at, at + piece);
        SD_TRY(sd_network_estimate(run->network, run->context, &in, &run->voice, 1, &out));
    }
    sd_signal_blend(nullptr, &voice, -1, &heard, 1);
    double least = least_share * sd_signal_power(nullptr, &heard);
    *count = 0;
    for (long i = 0, sum = 0, most = 0; i < (long)(end - first); i++) {
        size_t at = from_end ? end - first - 1 - i : (size_t)i;
        sd_signal rest = moments_of(run, &voice, at, at + 1);
        sum += sd_signal_power(nullptr, &rest) < least ? 1 : -1;
        *count = sum > most ? (size_t)i + 1 : *count;
        most = SD_MAX(most, sum);
    }
    return STEMD_OK;
}

static stemd_status mark(const search *run, int rate, bool *moments)
{
    enum { EDGE = 4000 / SD_MOMENT_MS, SCRAP = 750 / SD_MOMENT_MS };
    const double most_voice = 0.7;
    size_t count = (run->mix->length + run->moment - 1) / run->moment;
    float *evidence = sd_arena_buffer(&run->network->arena, count);
    if (!evidence || !sd_measure_panning(run->mix, rate, evidence))
        return sd_out_of_memory(run->context->error);
    for (size_t start = 0, end; next_panned_span(evidence, count, &start, &end); start = end) {
        if (!run->network->model) {
            memset(moments + start - (start > 0), true, end - start + (start > 0) + (end < count));
            continue;
        }
        sd_signal span = moments_of(run, run->mix, start, end);
        double shares[STEMD_MAX_SOURCES];
        SD_TRY(sd_classify(run->context, run->network, &span, rate, shares));
        if (shares[__builtin_ctz(run->voice)] > most_voice)
            continue;
        size_t edge = SD_MIN(EDGE, (end - start) / 2), before, after;
        SD_TRY(count_talk(run, start, start + edge, false, &before));
        SD_TRY(count_talk(run, end - edge, end, true, &after));
        /* A scrap between the recording's edge and the music is only the music's quiet start or
         * end. */
        size_t from = start + before < SCRAP ? 0 : start + before,
               to = end - after + SCRAP > count ? count : end - after;
        memset(moments + from, true, to - from);
    }
    return STEMD_OK;
}

stemd_status sd_mark_interludes(const sd_context *context, const sd_listener *listener,
                                const sd_signal *mix, int rate, bool *moments)
{
    sd_network network = {};
    stemd_status status = listener->model ? sd_network_init(&network, context, listener->model,
                                                            (sd_network_settings){.rate = rate})
                                          : STEMD_OK;
    if (!status)
        status = mark(&(search){.context = context,
                                .network = &network,
                                .voice = 1U << listener->speech,
                                .mix = mix,
                                .moment = sd_moment_length(rate)},
                      rate, moments);
    sd_network_free(&network);
    return status;
}
