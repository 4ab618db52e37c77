/* Measures how much faster one recorder's clock runs than another's. */
#include "core/timeline/pair.h"

#include "core/dsp/matrix.h"
#include "core/dsp/signal.h"

#include <math.h>
#include <string.h>

/* A drift must raise the coherence between stretches by this factor, or win this many votes to one.
 */
static const double CLEAR_GAIN = 1.15, MAJORITY = 4;
/* Over the span it must build up to more than a head's sway does: 4 cm, in microseconds. */
static const double LEAST_SLIP = 112;

/* The cross-phases of successive stretches. The room's part is the same in each; what changes is
 * the delay that drift builds up. */
typedef struct {
    size_t count, bins;
    float complex *phases;       /* count x bins */
    float complex *turns, *sums; /* rows */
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
    double drift = 0, best = SD_EVIDENCE *
                             sqrt(sd_dot((float *)self->sums, (float *)self->sums, 2 * bins) / 2);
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

typedef struct {
    const sd_pair *pair;
    double position, length, lag;
} span;

static sd_shift shift_at(const span *self, double ppm)
{
    double speed = 1 + 1e-6 * ppm, middle = self->position + self->length / 2;
    return (sd_shift){.lag = round(self->lag + middle / speed - middle), .speed = speed};
}

/* Takes the cross-phases with `ppm` of drift undone, since it also blurs each stretch. */
static void take_stretches(const span *self, double ppm, const stretches *all)
{
    const sd_correlator *stretch = &self->pair->stretch;
    sd_shift shift = shift_at(self, ppm);
    for (size_t j = 0; j < all->count; j++) {
        sd_cross_phase(self->pair, stretch, self->position + (double)(j * SD_STRETCH) * shift.speed,
                       shift);
        memcpy(all->phases + j * all->bins, stretch->cross, all->bins * sizeof *all->phases);
    }
}

static double frame_likeness(const span *self, double ppm)
{
    return sd_frame_likeness(self->pair, self->position, self->length, shift_at(self, ppm),
                             SIZE_MAX);
}

static double find_drift(const span *self, const stretches *all)
{
    double least_ppm = LEAST_SLIP * SD_TIMING_RATE / self->length;
    take_stretches(self, 0, all);
    double without = coherence(all, 0), drift = 0;
    for (int round = 0; round < 3; round++) {
        double further = rough_drift(all);
        if (further == 0)
            break;
        take_stretches(self, drift += further, all);
    }
    double rest = exact_drift(all);
    if (fabs(drift + rest) < least_ppm)
        return 0;
    bool clear =
        coherence(all, rest) > CLEAR_GAIN * fabs(without) || holds_throughout(all, rest, -drift);
    /* A steady beat can pass for a drift in long stretches, but not in short frames. */
    return clear && frame_likeness(self, drift + rest) > frame_likeness(self, 0) ? drift + rest : 0;
}

stemd_status sd_find_speed(const sd_pair *pair, double position, double length, double lag,
                           double *speed)
{
    sd_arena arena = {};
    size_t count = (size_t)fmax(length / SD_STRETCH, 0), bins = pair->stretch.bins;
    *speed = 1;
    if (count < 3)
        return STEMD_OK;
    stretches all = {.count = count,
                     .bins = bins,
                     .phases = sd_arena_alloc(&arena, count * bins, sizeof(float complex)),
                     .turns = sd_arena_alloc(&arena, bins, sizeof(float complex)),
                     .sums = sd_arena_alloc(&arena, bins, sizeof(float complex))};
    bool failed = arena.failed;
    if (!failed)
        *speed +=
            1e-6 *
            find_drift(&(span){.pair = pair, .position = position, .length = length, .lag = lag},
                       &all);
    sd_arena_free(&arena);
    return failed ? sd_out_of_memory(pair->context->error) : sd_check_cancelled(pair->context);
}
