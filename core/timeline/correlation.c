/* Evidence that two recordings share sound at a given shift, and the search for that shift. */
#include "core/timeline/pair.h"

#include "core/dsp/delay_line.h"
#include "core/dsp/matrix.h"
#include "core/dsp/signal.h"

#include <cblas.h>
#include <math.h>
#include <string.h>

enum { MARGIN = 2 * SD_DELAY_LINE_REACH };

bool sd_correlator_init(sd_correlator *self, size_t size, sd_arena *arena)
{
    size_t bins = size / 2 + 1;
    *self = (sd_correlator){.fft = sd_fft_create(size),
                            .size = size,
                            .bins = bins,
                            .samples = sd_arena_buffer(arena, size),
                            .margined = sd_arena_buffer(arena, size + 2 * MARGIN),
                            .window = sd_arena_buffer(arena, size),
                            .cross = sd_arena_alloc(arena, bins, sizeof(float complex)),
                            .other = sd_arena_alloc(arena, bins, sizeof(float complex)),
                            .sum = sd_arena_alloc(arena, bins, sizeof(float complex))};
    /* A Tukey window: sharp edges would be a click that both recordings share. */
    for (size_t t = 0; self->window && t < size; t++) {
        float inside = (float)SD_MIN(t, size - t) / SD_FRAME;
        self->window[t] = inside < 0.5F ? 0.5F - 0.5F * cosf(2 * (float)M_PI * inside) : 1;
    }
    return self->fft && !arena->failed;
}

static void transform(const sd_correlator *self, sd_spool *spool, double position, double speed,
                      float complex *spectrum)
{
    int64_t first = (int64_t)floor(position) - MARGIN;
    sd_delay_line line = {
        .samples = self->margined, .first = first, .end = first + (int64_t)self->size + 2 * MARGIN};
    sd_spool_read(spool, first, line.samples, self->size + 2 * MARGIN);
    sd_delay_line_read(&line, position, speed, self->samples, self->size);
    for (size_t t = 0; t < self->size; t++)
        self->samples[t] *= self->window[t];
    sd_fft_forward(self->fft, self->samples, spectrum);
}

static void keep_phase(const float complex *second, const float complex *first, size_t bins,
                       float complex *out)
{
    for (size_t k = 0; k < bins; k++) {
        float complex product = sd_times(second[k], conjf(first[k]));
        double re = crealf(product), im = cimagf(product);
        out[k] = product * (float)(1 / (sqrt(re * re + im * im) + 1e-30));
    }
}

void sd_cross_phase(const sd_pair *pair, const sd_correlator *self, double position, sd_shift shift)
{
    double start = round(position / shift.speed - shift.lag);
    transform(self, pair->first, start, 1, self->other);
    transform(self, pair->second, (start + shift.lag) * shift.speed, shift.speed, self->cross);
    keep_phase(self->cross, self->other, self->bins, self->cross);
}

/* Every frame counts alike, so a few loud sounds that recur, as drum strokes do, cannot outweigh a
 * leak that is there throughout. */
double sd_frame_likeness(const sd_pair *pair, double position, double length, sd_shift shift,
                         size_t group)
{
    const sd_correlator *self = &pair->frame;
    double likeness = 0, pairs = 1, summed = 0;
    for (size_t j = 0; j < (size_t)(length / SD_FRAME); j++) {
        if (j % group == 0) {
            memset(self->sum, 0, self->bins * sizeof *self->sum);
            summed = 0;
        }
        sd_cross_phase(pair, self, position + (double)(j * SD_FRAME), shift);
        if (self->cross[1] == 0) /* one of them is silent */
            continue;
        likeness += sd_dot((float *)self->sum, (float *)self->cross, 2 * self->bins);
        pairs += summed++;
        for (size_t k = 0; k < self->bins; k++)
            self->sum[k] += self->cross[k];
    }
    return likeness / sqrt(pairs * (double)self->bins);
}

/* Hum and line-up tones are alike at any lag, so what a wrong lag scores is taken off. */
double sd_shared_sound(const sd_pair *pair, double position, double length, sd_shift shift)
{
    enum { GROUP = 12, WRONG = 5900 }; /* frames in which drift changes little; samples */
    double here = sd_frame_likeness(pair, position, length, shift, GROUP);
    shift.lag += WRONG;
    return here < SD_EVIDENCE
               ? here
               : here - fmax(sd_frame_likeness(pair, position, length, shift, GROUP), 0);
}

/* ---- The search, by overlap-save ---- */

/* Only the lowest quarter of the band is used, since drift would smear the peak above it. */
enum { DECIMATION = 4, LEVEL_RUN = 256 };

typedef struct {
    sd_fft *fft, *low_fft;
    size_t size, low_bins;
    float *samples;
    float complex *spectrum, *product, *probes;
} searcher;

/* Evens out the level, so that faint bleed counts as much as the talk around it. */
static void transform_levelled(const searcher *run, sd_spool *spool, double position, size_t length)
{
    sd_spool_read(spool, (int64_t)position, run->samples, length);
    memset(run->samples + length, 0, (run->size - length) * sizeof(float));
    for (size_t t = length - 1; t > 0; t--)
        run->samples[t] -= run->samples[t - 1];
    run->samples[0] = 0;
    double before = 0, now = sd_dot(run->samples, run->samples, LEVEL_RUN);
    float gain = 0;
    for (float *piece = run->samples; piece < run->samples + length; piece += LEVEL_RUN) {
        const float *next = SD_MIN(piece + LEVEL_RUN, run->samples + length - LEVEL_RUN);
        before = now;
        now = sd_dot(next, next, LEVEL_RUN);
        float step = ((float)(1 / sqrt(before + now + 1e-12)) - gain) / LEVEL_RUN;
        for (int t = 0; t < LEVEL_RUN; t++)
            piece[t] *= gain + step * (float)t;
        gain += step * LEVEL_RUN;
    }
    sd_fft_forward(run->fft, run->samples, run->spectrum);
}

/* run->spectrum holds the first recording from `start`. */
static void match(const searcher *run, const float complex *spectrum, double start, double lowest,
                  double highest, sd_probe *probe)
{
    double from = fmax(probe->position - highest - start, 0),
           to = fmin(probe->position - lowest - start, (double)(run->size - SD_PROBE));
    if (to < from + DECIMATION)
        return;
    keep_phase(run->spectrum, spectrum, run->low_bins, run->product);
    sd_fft_inverse(run->low_fft, run->product, run->samples);
    size_t at = (size_t)from / DECIMATION;
    at += cblas_isamax((int)(to - from) / DECIMATION, run->samples + at, 1);
    if (fabsf(run->samples[at]) > probe->peak) {
        probe->peak = fabsf(run->samples[at]);
        probe->lag = probe->position - start - (double)(at * DECIMATION);
    }
}

static stemd_status search(const searcher *run, const sd_pair *pair, sd_probe *probes, int count,
                           double reach)
{
    double centres[SD_MAX_PROBES], start = INFINITY, end = -INFINITY;
    for (int i = 0; i < count; i++) {
        transform_levelled(run, pair->second, probes[i].position, SD_PROBE);
        memcpy(run->probes + i * run->low_bins, run->spectrum, run->low_bins * sizeof *run->probes);
        centres[i] = probes[i].lag;
        probes[i].peak = 0;
        start = fmin(start, probes[i].position - centres[i] - reach);
        end = fmax(end, probes[i].position - centres[i] + reach);
    }
    end = fmin(end, (double)pair->first->length);
    start = round(fmax(start, -SD_PROBE));
    while (start < end) {
        SD_TRY(sd_check_cancelled(pair->context));
        transform_levelled(run, pair->first, start, run->size);
        for (int i = 0; i < count; i++)
            match(run, run->probes + i * run->low_bins, start, centres[i] - reach,
                  centres[i] + reach, &probes[i]);
        start += (double)(run->size - SD_PROBE);
    }
    return STEMD_OK;
}

stemd_status sd_search(const sd_pair *pair, sd_probe *probes, int count, double reach)
{
    assert(count <= SD_MAX_PROBES);
    sd_arena arena = {};
    size_t size = (size_t)SD_PROBE / 4 * (2 * reach < SD_PROBE / 4.0 ? 5 : 20),
           low_bins = size / DECIMATION / 2 + 1;
    searcher run = {.fft = sd_fft_create(size),
                    .low_fft = sd_fft_create(size / DECIMATION),
                    .size = size,
                    .low_bins = low_bins,
                    .samples = sd_arena_buffer(&arena, size),
                    .spectrum = (float complex *)sd_arena_buffer(&arena, size + 2),
                    .product = (float complex *)sd_arena_buffer(&arena, 2 * low_bins),
                    .probes = (float complex *)sd_arena_buffer(&arena, 2 * low_bins * count)};
    stemd_status status = run.fft && run.low_fft && !arena.failed
                              ? search(&run, pair, probes, count, reach)
                              : sd_out_of_memory(pair->context->error);
    sd_fft_destroy(run.fft);
    sd_fft_destroy(run.low_fft);
    sd_arena_free(&arena);
    return status;
}
