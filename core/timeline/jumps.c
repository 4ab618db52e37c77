/* Finds where a recorder dropped samples.
 *
 * Summed over time, the cross-phase becomes a template of the room's paths between the two
 * microphones. Each new window is correlated with it. A peak away from zero may be a jump, or only
 * another talker, whose path differs by a few milliseconds; what follows in the next minute tells
 * which. */
#include "core/timeline/pair.h"

#include "core/dsp/matrix.h"
#include "core/dsp/signal.h"

#include <cblas.h>
#include <math.h>
#include <string.h>

enum { WINDOW = 2 * SD_STRETCH, LOOK_AHEAD = 16 * WINDOW, REACH = 15 * SD_TIMING_RATE };
/* In samples: how far a head's movement and a slight drift shift the peak, and another talker can.
 */
enum { WANDER = 8, LONGEST_PATH = 360 };
/* A shorter jump than that needs the template to return with this correlation. */
static const double SAME_PATHS = 0.6;
static const float MEMORY = 0.97F; /* for each window: two minutes in all */

typedef struct {
    const sd_pair *pair;
    sd_shift shift;
    double direction;
    float complex *template, *recent;
    double variance; /* that each of the template's bins would have by chance */
    float *filter;
    float complex *frame_template;
} walk;

typedef struct {
    double in_step, shifted;   /* the peaks near zero and elsewhere, in standard deviations */
    double delay, correlation; /* of the latter */
} comparison;

static double norm_of(const float complex *bins, size_t count)
{
    return sd_dot((const float *)bins, (const float *)bins, 2 * count);
}

/* Sums the cross-phases of `length` samples onward from `position`, and compares them with the
 * template. */
static comparison compare(const walk *run, double position, double length, double further_lag)
{
    const sd_correlator *self = &run->pair->stretch;
    sd_shift shift = {.lag = run->shift.lag + further_lag, .speed = run->shift.speed};
    double first = run->direction > 0 ? position : position - length, chance = 0;
    memset(run->recent, 0, self->bins * sizeof *run->recent);
    for (int j = 0; j < (int)(length / SD_STRETCH); j++) {
        double at = first + (double)j * SD_STRETCH;
        if (at < -SD_STRETCH || at > (double)run->pair->second->length)
            continue;
        sd_cross_phase(run->pair, self, at, shift);
        chance += norm_of(self->cross, self->bins);
        for (size_t k = 0; k < self->bins; k++)
            run->recent[k] += self->cross[k];
    }
    for (size_t k = 0; k < self->bins; k++)
        self->cross[k] = sd_times(run->recent[k], conjf(run->template[k]));
    sd_fft_inverse(self->fft, self->cross, self->samples);
    float *peaks = self->samples;
    double usual = sqrt(sd_dot(peaks, peaks, SD_STRETCH) / SD_STRETCH) + 1e-9, near = 0;
    size_t at = WANDER + 1;
    for (size_t t = 0; t < SD_STRETCH; t++)
        if (SD_MIN(t, SD_STRETCH - t) <= WANDER)
            near = fmax(near, peaks[t]);
        else if (peaks[t] > peaks[at])
            at = t;
    double bend = 2 * peaks[at] - peaks[at - 1] - peaks[at + 1];
    double energies =
        fmax(norm_of(run->recent, self->bins) - chance, 1) *
        fmax(norm_of(run->template, self->bins) - run->variance * (double)self->bins, 1);
    return (comparison){
        .in_step = near / usual,
        .shifted = peaks[at] / usual,
        .delay = remainder((double)at, SD_STRETCH) +
                 (bend > 0 ? fmax(fmin((peaks[at + 1] - peaks[at - 1]) / (2 * bend), 1), -1) : 0),
        .correlation = peaks[at] / 2 / sqrt(energies)};
}

static void learn(walk *run, double stretches)
{
    for (size_t k = 0; k < run->pair->stretch.bins; k++)
        run->template[k] = MEMORY * run->template[k] + run->recent[k];
    run->variance = MEMORY * MEMORY * run->variance + stretches;
}

/* Near an end, a change of talker may be the last, and cannot be told from a short jump. */
static bool is_well_inside(const walk *run, double position)
{
    const double margin = 5 * WINDOW, lag = run->shift.lag;
    return position > fmax(lag, 0) + margin &&
           position <
               fmin((double)run->pair->second->length, (double)run->pair->first->length + lag) -
                   margin;
}

/* Sets *size to that of a jump before or in the window at `position`, or to zero. */
static stemd_status find_jump(const walk *run, double position, comparison window, double *size)
{
    const sd_pair *pair = run->pair;
    double first = run->direction > 0 ? position : position - SD_PROBE, further = 0;
    *size = 0;
    if (window.shifted < SD_EVIDENCE) {
        if (sd_shared_sound(pair, first, SD_PROBE, run->shift) > SD_EVIDENCE)
            return STEMD_OK;
        double lag = first - (first / run->shift.speed - run->shift.lag);
        sd_probe probe = {.position = round(first), .lag = lag};
        SD_TRY(sd_search(pair, &probe, 1, REACH));
        further = round(probe.lag - lag);
        sd_shift found = {.lag = run->shift.lag + further, .speed = run->shift.speed};
        if (fabs(further) < SD_STRETCH / 4.0 ||
            sd_shared_sound(pair, first, SD_PROBE, found) < SD_EVIDENCE)
            return STEMD_OK;
    }
    double beyond = position + run->direction * WINDOW;
    comparison old = compare(run, beyond, LOOK_AHEAD, 0),
               ahead = further ? compare(run, beyond, LOOK_AHEAD, further) : old;
    double delay = ahead.shifted > ahead.in_step ? ahead.delay : 0,
           peak = fmax(ahead.shifted, ahead.in_step);
    bool distinct = fabs(further + delay) > LONGEST_PATH ||
                    (ahead.correlation > SAME_PATHS && is_well_inside(run, position));
    /* The same jump must show in this window and after it, and the old lag must not come back. */
    if (distinct && peak > 2 * SD_EVIDENCE && old.in_step < peak / 3 &&
        (further || fabs(delay - window.delay) < WANDER))
        *size = further + delay;
    return STEMD_OK;
}

/* The frame boundary from `from` to `to` that best parts the old lag from the new. */
static double locate(const walk *run, double from, double to, double size)
{
    const sd_correlator *stretch = &run->pair->stretch, *frame = &run->pair->frame;
    memcpy(stretch->cross, run->template, stretch->bins * sizeof *run->template);
    sd_fft_inverse(stretch->fft, stretch->cross, run->filter);
    for (size_t t = 0; t < SD_FRAME; t++)
        frame->samples[t] =
            run->filter[t < SD_FRAME / 2 ? t : t + SD_STRETCH - SD_FRAME] * (1 - frame->window[t]);
    sd_fft_forward(frame->fft, frame->samples, run->frame_template);
    /* A frame must show the old lag by half a standard deviation, or chance would carry it on. */
    double toll = sqrt(norm_of(run->frame_template, frame->bins)) / 2, lead = 0, most = 0,
           best = from;
    for (int j = 1; j <= (int)(fabs(to - from) / SD_FRAME); j++) {
        double end = from + run->direction * j * SD_FRAME;
        for (int jumped = 0; jumped < 2; jumped++) {
            sd_shift shift = {.lag = run->shift.lag + jumped * size, .speed = run->shift.speed};
            sd_cross_phase(run->pair, frame, run->direction > 0 ? end - SD_FRAME : end, shift);
            lead += (1 - 2 * jumped) *
                    sd_dot((float *)frame->cross, (float *)run->frame_template, 2 * frame->bins);
        }
        lead -= toll;
        if (lead > most) {
            most = lead;
            best = end;
        }
    }
    return best;
}

static void add_jump(const walk *run, double position, double size, sd_relation *relation)
{
    int count = ++relation->jumps, at = run->direction > 0 ? count : 0;
    if (at == 0) {
        memmove(relation->starts + 1, relation->starts, count * sizeof(double));
        memmove(relation->lags + 1, relation->lags, count * sizeof(double));
    }
    relation->starts[SD_MAX(at, 1)] = position;
    relation->lags[at] = run->shift.lag + size;
}

static stemd_status walk_from(walk *run, double position, sd_relation *relation)
{
    const sd_pair *pair = run->pair;
    memset(run->template, 0, pair->stretch.bins * sizeof *run->template);
    run->variance = 0;
    double sure =
        position - run->direction * SD_PROBE / 2; /* where the lag was last seen to hold */
    compare(run, sure, SD_PROBE, 0);
    learn(run, (double)SD_PROBE / SD_STRETCH);
    while (position > 0 && position < (double)pair->second->length &&
           relation->jumps < SD_MAX_JUMPS) {
        SD_TRY(sd_check_cancelled(pair->context));
        comparison window = compare(run, position, WINDOW, 0);
        double size = 0, heard = norm_of(run->recent, pair->stretch.bins);
        if (window.in_step > SD_EVIDENCE && window.in_step > window.shifted / 2) {
            sure = position;
        } else if (heard > 0) {
            SD_TRY(find_jump(run, position, window, &size));
            if (size) {
                sure = locate(run, sure, position + run->direction * SD_PROBE, size);
                add_jump(run, sure, size, relation);
                run->shift.lag += size;
            }
            compare(run, position, WINDOW, 0);
        }
        learn(run, heard > 0 ? (double)WINDOW / SD_STRETCH : 0);
        position += run->direction * WINDOW;
        if (run->direction * (sure - position) > 0)
            position = sure;
    }
    return STEMD_OK;
}

stemd_status sd_find_jumps(const sd_pair *pair, double position, sd_shift shift,
                           sd_relation *relation)
{
    sd_arena arena = {};
    walk forward = {.pair = pair,
                    .shift = shift,
                    .direction = 1,
                    .template = sd_arena_alloc(&arena, pair->stretch.bins, sizeof(float complex)),
                    .recent = sd_arena_alloc(&arena, pair->stretch.bins, sizeof(float complex)),
                    .filter = sd_arena_buffer(&arena, SD_STRETCH),
                    .frame_template =
                        sd_arena_alloc(&arena, pair->frame.bins, sizeof(float complex))},
         backward = forward;
    backward.direction = -1;
    *relation = (sd_relation){.related = true, .speed = shift.speed, .lags = {shift.lag}};
    stemd_status status = arena.failed ? sd_out_of_memory(pair->context->error)
                                       : walk_from(&backward, position, relation);
    if (!status)
        status = walk_from(&forward, position, relation);
    sd_arena_free(&arena);
    return status;
}
