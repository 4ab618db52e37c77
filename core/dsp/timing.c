#include "core/dsp/timing.h"

#include "core/dsp/delay_line.h"
#include "core/dsp/fft.h"
#include "core/dsp/matrix.h"

#include <cblas.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { FRAME = 2048 };
enum { STRETCH = 16384 }; /* samples, or two seconds: several times a room's echo */
/* Evidence counts from these many standard deviations. */
static const double RELATED_SOUND = 6, DRIFT_PEAK = 6;
/* A drift must raise the coherence between stretches by this factor, or win this many votes to one.
 */
static const double CLEAR_GAIN = 1.15, MAJORITY = 4;
/* An offset must have this many times the evidence for none. */
static const double CLEAR_OFFSET = 2;
static const double LEAST_PPM_AT_A_SECOND = 150;

typedef struct {
    sd_fft *fft;
    size_t size, bins;
    float *samples;
    float complex *cross, *other;
} correlator;

static bool correlator_init(correlator *self, size_t size, sd_arena *arena)
{
    size_t bins = size / 2 + 1;
    *self = (correlator){.fft = sd_fft_create(size),
                         .size = size,
                         .bins = bins,
                         .samples = sd_arena_floats(arena, size),
                         .cross = sd_arena_alloc(arena, bins, sizeof(float complex)),
                         .other = sd_arena_alloc(arena, bins, sizeof(float complex))};
    return self->fft && self->samples && self->cross && self->other;
}

static void transform(const correlator *self, const float *samples, size_t length,
                      float complex *spectrum)
{
    memset(self->samples, 0, self->size * sizeof(float));
    memcpy(self->samples, samples, length * sizeof(float));
    sd_fft_forward(self->fft, self->samples, spectrum);
}

/* Leaves in self->cross the GCC-PHAT spectrum (Knapp and Carter, 1976): the cross-spectrum's phase.
 */
static void cross_phase(const correlator *self, const float *first, const float *second,
                        size_t length)
{
    transform(self, first, length, self->other);
    transform(self, second, length, self->cross);
    for (size_t k = 0; k < self->bins; k++) {
        float complex product = sd_times(self->cross[k], conjf(self->other[k]));
        self->cross[k] = product / (sqrtf(sd_power(product)) + 1e-30F);
    }
}

/* The lag, in samples, of the highest peak of GCC-PHAT. */
static long likeliest_lag(const correlator *self, const float *first, const float *second,
                          size_t length)
{
    cross_phase(self, first, second, length);
    /* Drift would smear the peak at high frequencies. */
    memset(self->cross + self->bins / 4, 0, (self->bins - self->bins / 4) * sizeof *self->cross);
    sd_fft_inverse(self->fft, self->cross, self->samples);
    size_t reach = self->size - length, late = cblas_isamax((int)reach, self->samples, 1),
           early = length + cblas_isamax((int)reach, self->samples + length, 1);
    return fabsf(self->samples[early]) > fabsf(self->samples[late]) ? (long)early - (long)self->size
                                                                    : (long)late;
}

/* How surely the two share sound at about this lag, in standard deviations of chance: the likeness
 * of nearby frames' cross-phases. Every frame counts alike, so a few loud sounds that recur, as
 * drum strokes do, cannot outweigh a leak that is there throughout. */
static double shared_sound(const correlator *self, const float *first, const sd_delay_line *second,
                           double lag, double ppm, size_t group)
{
    float complex sums[FRAME / 2 + 1];
    float tapered[2][FRAME], window[FRAME];
    double likeness = 0, pairs = 1, speed = 1 + 1e-6 * ppm;
    for (size_t t = 0; t < FRAME; t++)
        window[t] = 0.5F - 0.5F * cosf(2 * (float)M_PI * (float)t / FRAME);
    for (size_t j = 0; j < ((size_t)second->end - (size_t)fabs(lag)) / FRAME; j++) {
        if (j % group == 0)
            memset(sums, 0, sizeof sums);
        sd_delay_line_read(second, fmax(lag, 0) + (double)(j * FRAME) * speed, speed, tapered[1],
                           FRAME);
        for (size_t t = 0; t < FRAME; t++) {
            tapered[0][t] = window[t] * first[(size_t)fmax(-lag, 0) + j * FRAME + t];
            tapered[1][t] *= window[t];
        }
        cross_phase(self, tapered[0], tapered[1], FRAME);
        likeness += sd_dot((float *)sums, (float *)self->cross, 2 * self->bins);
        pairs += (double)(j % group);
        for (size_t k = 0; k < self->bins; k++)
            sums[k] += self->cross[k];
    }
    return likeness / sqrt(pairs * (double)self->bins);
}

/* Files are taken to be in step unless another lag is clearly better. */
static void find_offset(const correlator *whole, const correlator *frame, const float *first,
                        const sd_delay_line *second, size_t length, sd_timing *timing)
{
    enum { GROUP = 12 }; /* frames: three seconds, in which drift changes little */
    long lag = likeliest_lag(whole, first, second->samples, length);
    double in_step = shared_sound(frame, first, second, 0, 0, GROUP),
           shifted = shared_sound(frame, first, second, (double)lag, 0, GROUP);
    timing->related = fmax(in_step, shifted) > RELATED_SOUND;
    if (timing->related && (labs(lag) < FRAME / 4 || shifted > CLEAR_OFFSET * in_step))
        timing->offset = (double)lag / SD_TIMING_RATE;
}

/* The cross-phases of successive stretches. The room's part is the same in each; what changes is
 * the delay that drift builds up. */
typedef struct {
    size_t count, bins;
    float complex *phases;       /* count x bins */
    float complex *turns, *sums; /* rows */
    float *played;
} stretches;

/* Fills self->turns with what undoes one stretch's worth of drift. */
static void fill_turns(const stretches *self, double ppm)
{
    enum { RUN = 64 };
    double complex step = cexp(2e-6 * M_PI * ppm * I), turn = 1;
    for (size_t k = 0; k < RUN; k++, turn = sd_product(turn, step))
        self->turns[k] = (float complex)turn;
    for (size_t k = RUN; k < self->bins; k++)
        self->turns[k] = sd_times(self->turns[k - RUN], (float complex)turn);
}

/* The drift, to within a few ppm, that best explains the change from each stretch to the next. */
static double rough_drift(const stretches *self)
{
    enum { MOST_PPM = 300, STEP_PPM = 3 };
    size_t bins = self->bins;
    memset(self->sums, 0, bins * sizeof *self->sums);
    for (const float complex *row = self->phases + bins; row < self->phases + self->count * bins;
         row += bins)
        for (size_t k = 0; k < bins; k++)
            self->sums[k] += sd_times(row[k - bins], conjf(row[k]));
    double drift = 0,
           best = DRIFT_PEAK * sqrt(sd_dot((float *)self->sums, (float *)self->sums, 2 * bins) / 2);
    for (int ppm = -MOST_PPM; ppm <= MOST_PPM; ppm += STEP_PPM) {
        fill_turns(self, ppm);
        double fit = sd_dot((float *)self->sums, (float *)self->turns, 2 * bins);
        if (fit > best) {
            best = fit;
            drift = ppm;
        }
    }
    return drift;
}

/* How well all the stretches add up once that drift is undone, beyond what chance gives. */
static double coherence(const stretches *self, double ppm)
{
    fill_turns(self, ppm);
    memset(self->sums, 0, self->bins * sizeof *self->sums);
    for (size_t j = self->count; j-- > 0;)
        for (size_t k = 0; k < self->bins; k++)
            self->sums[k] =
                sd_times(self->sums[k], self->turns[k]) + self->phases[j * self->bins + k];
    return sd_dot((float *)self->sums, (float *)self->sums, 2 * self->bins) -
           (double)(self->count * self->bins);
}

/* Cancelling bleed for a minute needs the drift to about a twentieth of a ppm. */
static double exact_drift(const stretches *self)
{
    double drift = 0, best = coherence(self, 0);
    for (int round = 0; round < 4; round++) {
        double centre = drift, step = 2 / pow(4, round);
        for (int reach = round ? 2 : 4, i = -reach; i <= reach; i++) {
            double fit = i ? coherence(self, centre + i * step) : best;
            if (fit > best) {
                best = fit;
                drift = centre + i * step;
            }
        }
    }
    return drift;
}

/* How alike stretches j and j + lag are, after the drift in self->turns. */
static double similarity(const stretches *self, size_t j, size_t lag)
{
    const float complex *early = self->phases + j * self->bins, *late = early + lag * self->bins;
    for (size_t k = 0; k < self->bins; k++)
        self->sums[k] = sd_times(late[k], self->turns[k]);
    return sd_dot((const float *)early, (const float *)self->sums, 2 * self->bins);
}

/* The delay also changes when a talker moves or another takes over, but only a clock changes it all
 * the time. So on a slight drift, nearby pairs of stretches vote, each by how alike it is. */
static bool holds_throughout(const stretches *self, double ppm, double rival_ppm)
{
    size_t lag = SD_MAX(self->count / 6, 1);
    double in_favour = 0, against = 0;
    for (size_t j = 0; j + lag < self->count; j++) {
        fill_turns(self, ppm * (double)lag);
        double fit = similarity(self, j, lag);
        fill_turns(self, rival_ppm * (double)lag);
        double rival = similarity(self, j, lag);
        *(fit > rival ? &in_favour : &against) += fmax(fmax(fit, rival), 0);
    }
    return in_favour > MAJORITY * against;
}

/* Takes the cross-phases with `ppm` of drift undone, since it also blurs each stretch. */
static void take_stretches(const correlator *self, const float *first, const sd_delay_line *second,
                           double start, double ppm, const stretches *all)
{
    double speed = 1 + 1e-6 * ppm;
    for (size_t j = 0; j < all->count; j++) {
        sd_delay_line_read(second, start + (double)(j * self->size) * speed, speed, all->played,
                           self->size);
        cross_phase(self, first + j * self->size, all->played, self->size);
        memcpy(all->phases + j * all->bins, self->cross, all->bins * sizeof *all->phases);
    }
}

/* The sound of `first` begins `start` samples into `second`. */
static double find_drift(const correlator *self, const float *first, const sd_delay_line *second,
                         double start, size_t length, sd_arena *arena)
{
    size_t count = length / self->size, bins = self->bins;
    stretches all = {.count = count,
                     .bins = bins,
                     .phases = sd_arena_alloc(arena, count * bins, sizeof(float complex)),
                     .turns = sd_arena_alloc(arena, bins, sizeof(float complex)),
                     .sums = sd_arena_alloc(arena, bins, sizeof(float complex)),
                     .played = sd_arena_buffer(arena, self->size)};
    if (arena->failed || count < 3)
        return 0;
    /* The estimate's own error falls with this power of the length. */
    double least_ppm = LEAST_PPM_AT_A_SECOND / pow((double)length / SD_TIMING_RATE, 1.5);
    take_stretches(self, first, second, start, 0, &all);
    double without = coherence(&all, 0), drift = 0;
    for (int round = 0; round < 3; round++) {
        double further = rough_drift(&all);
        if (further == 0)
            break;
        take_stretches(self, first, second, start, drift += further, &all);
    }
    double rest = exact_drift(&all);
    if (fabs(drift + rest) < least_ppm)
        return 0;
    bool clear =
        coherence(&all, rest) > CLEAR_GAIN * fabs(without) || holds_throughout(&all, rest, -drift);
    return clear ? drift + rest : 0;
}

bool sd_compare_timing(const float *first, const float *second, size_t length, sd_timing *timing)
{
    sd_arena arena = {0};
    correlator whole = {0}, frame = {0}, stretch = {0};
    size_t reach = SD_MIN((size_t)SD_LONGEST_OFFSET_SECONDS * SD_TIMING_RATE, length / 2);
    sd_delay_line line = {.samples = (float *)second, .end = (int64_t)length};
    *timing = (sd_timing){0};
    bool ready = correlator_init(&whole, sd_fft_fast_size(length + reach), &arena) &&
                 correlator_init(&frame, FRAME, &arena) &&
                 correlator_init(&stretch, STRETCH, &arena);
    if (ready)
        find_offset(&whole, &frame, first, &line, length, timing);
    size_t shift = (size_t)lround(fabs(timing->offset) * SD_TIMING_RATE);
    if (ready && timing->related)
        timing->drift_ppm =
            find_drift(&stretch, first + (timing->offset < 0 ? shift : 0), &line,
                       timing->offset > 0 ? (double)shift : 0, length - shift, &arena);
    double lag = round(timing->offset * SD_TIMING_RATE);
    if (timing->drift_ppm && shared_sound(&frame, first, &line, lag, timing->drift_ppm, SIZE_MAX) <
                                 shared_sound(&frame, first, &line, lag, 0, SIZE_MAX))
        timing->drift_ppm = 0;
    ready = ready && !arena.failed;
    sd_fft_destroy(whole.fft);
    sd_fft_destroy(frame.fft);
    sd_fft_destroy(stretch.fft);
    sd_arena_free(&arena);
    return ready;
}
