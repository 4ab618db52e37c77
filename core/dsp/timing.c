#include "core/dsp/timing.h"

#include "core/dsp/fft.h"

#include <math.h>
#include <string.h>

typedef struct {
    sd_fft *fft;
    size_t size, bins;
    float *samples;
    float complex *cross, *other;
} correlator;

static bool correlator_init(correlator *self, size_t size, sd_arena *arena)
{
    size_t bins = size / 2 + 1;
    *self = (correlator){sd_fft_create(size),
                         size,
                         bins,
                         sd_arena_floats(arena, size),
                         sd_arena_alloc(arena, bins, sizeof(float complex)),
                         sd_arena_alloc(arena, bins, sizeof(float complex))};
    return self->fft && self->samples && self->cross && self->other;
}

static void transform(const correlator *self, const float *samples, size_t length,
                      float complex *spectrum)
{
    memset(self->samples, 0, self->size * sizeof(float));
    memcpy(self->samples, samples, length * sizeof(float));
    sd_fft_forward(self->fft, self->samples, spectrum);
}

/* Leaves in self->cross the cross-spectrum's phase alone, which makes the peak of a delay sharp. */
static void cross_phase(const correlator *self, const float *first, const float *second,
                        size_t length)
{
    transform(self, first, length, self->other);
    transform(self, second, length, self->cross);
    for (size_t k = 0; k < self->bins; k++) {
        float complex product = sd_times(self->cross[k], conjf(self->other[k]));
        self->cross[k] = product / (cabsf(product) + 1e-30F);
    }
}

static void find_offset(const correlator *self, const float *first, const float *second,
                        size_t length, sd_timing *timing)
{
    cross_phase(self, first, second, length);
    /* Drift would smear the peak at high frequencies. */
    memset(self->cross + self->bins / 4, 0, (self->bins - self->bins / 4) * sizeof *self->cross);
    sd_fft_inverse(self->fft, self->cross, self->samples);
    size_t reach = self->size - length, peak = 0;
    for (size_t lag = 0; lag < self->size; lag++)
        if ((lag < reach || lag > length) && fabsf(self->samples[lag]) > fabsf(self->samples[peak]))
            peak = lag;
    double usual = sqrt(sd_dot(self->samples, self->samples, self->size) / (double)self->size);
    timing->related = fabsf(self->samples[peak]) > 9 * usual;
    if (timing->related)
        timing->offset = ((double)peak - (peak < reach ? 0 : (double)self->size)) / SD_TIMING_RATE;
}

/* The room's part of the cross-phase is the same in one stretch and the next. What is left when it
 * is divided out is the delay that built up between them. */
static void find_drift(const correlator *self, const float *first, const float *second,
                       size_t length, sd_timing *timing, sd_arena *arena)
{
    enum { MOST_PPM = 250 };
    float complex *last = sd_arena_alloc(arena, self->bins, sizeof *last),
                  *change = sd_arena_alloc(arena, self->bins, sizeof *change);
    if (arena->failed)
        return;
    for (size_t start = 0; start + self->size <= length; start += self->size) {
        cross_phase(self, first + start, second + start, self->size);
        for (size_t k = 0; k < self->bins; k++) {
            change[k] += sd_times(self->cross[k], conjf(last[k]));
            last[k] = self->cross[k];
        }
    }
    double best = 6 * sqrt(sd_dot((float *)change, (float *)change, 2 * self->bins) / 2);
    for (int ppm = -MOST_PPM; ppm <= MOST_PPM; ppm++) {
        float complex turn = cexpf(2e-6F * (float)M_PI * (float)ppm * I), phase = 1;
        double fit = 0;
        for (size_t k = 0; k < self->bins; k++, phase = sd_times(phase, turn))
            fit += crealf(sd_times(change[k], phase));
        if (fit > best) {
            best = fit;
            timing->drift_ppm = ppm;
        }
    }
}

bool sd_compare_timing(const float *first, const float *second, size_t length, sd_timing *timing)
{
    sd_arena arena = {0};
    correlator whole = {0}, stretch = {0};
    size_t reach = SD_MIN((size_t)SD_LONGEST_OFFSET_SECONDS * SD_TIMING_RATE, length / 2);
    *timing = (sd_timing){0};
    bool ready = correlator_init(&whole, sd_fft_fast_size(length + reach), &arena) &&
                 correlator_init(&stretch, 16384, &arena);
    if (ready)
        find_offset(&whole, first, second, length, timing);
    size_t shift = (size_t)lround(fabs(timing->offset) * SD_TIMING_RATE);
    if (ready && timing->related)
        find_drift(&stretch, first + (timing->offset < 0 ? shift : 0),
                   second + (timing->offset > 0 ? shift : 0), length - shift, timing, &arena);
    ready = ready && !arena.failed;
    sd_fft_destroy(whole.fft);
    sd_fft_destroy(stretch.fft);
    sd_arena_free(&arena);
    return ready;
}
