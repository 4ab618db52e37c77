/* Two recordings count as in step until there is strong evidence otherwise. */
#include "core/timeline/pair.h"

#include "core/dsp/signal.h"

#include <math.h>
#include <stdlib.h>

enum { SPAN = 3 * SD_PROBE, MINUTE = 60 * SD_TIMING_RATE, DRIFT_SPANS = 5 };
/* Sound takes this many samples to cross a large room, and demixing needs no help with that. */
enum { LEAST_OFFSET = 300 };
/* Clocks that were set by hand agree to a second or so. */
enum { TIMECODE_ERROR = 2 * SD_TIMING_RATE };

/* One probe in each equal part of the second recording, where it is loudest. */
static int place_probes(const sd_pair *pair, sd_probe *probes)
{
    enum { TRIES = 4 };
    const sd_correlator *scratch = &pair->stretch;
    double room = fmax((double)(pair->second->length - SD_PROBE), 0);
    int count = (int)fmin(1 + room / (2 * SD_PROBE), SD_MAX_PROBES);
    for (int i = 0; i < count; i++) {
        double most = -1;
        for (int j = 0; j < TRIES; j++) {
            double position = round(room * (i + (j + 0.5) / TRIES) / count), loudness = 0;
            for (int64_t at = 0; at < SD_PROBE; at += SD_FRAME) {
                sd_spool_read(pair->second, (int64_t)position + at, scratch->samples, SD_FRAME);
                loudness += pow(sd_dot(scratch->samples, scratch->samples, SD_FRAME), 0.25);
            }
            if (loudness > most)
                probes[i] = (sd_probe){.position = position};
            most = fmax(most, loudness);
        }
    }
    return count;
}

static double evidence(const sd_pair *pair, const sd_probe *probe, double lag)
{
    return sd_shared_sound(pair, probe->position - SD_PROBE, SPAN,
                           (sd_shift){.lag = lag, .speed = 1});
}

/* Moves *anchor to a lag within `reach` of `centre`, if a probe has over `least` evidence for one.
 */
static stemd_status look_near(const sd_pair *pair, sd_probe *probes, int count, double centre,
                              double reach, double least, sd_probe *anchor)
{
    for (int i = 0; i < count; i++)
        probes[i].lag = centre;
    SD_TRY(sd_search(pair, probes, count, reach));
    for (int i = 0; i < count; i++) {
        probes[i].peak =
            fabs(probes[i].lag) > LEAST_OFFSET ? evidence(pair, &probes[i], probes[i].lag) : 0;
        if (probes[i].peak > fmax(anchor->peak, least))
            *anchor = probes[i];
    }
    return STEMD_OK;
}

/* Sets *anchor to the probe with most evidence for its lag, which is its `peak`. */
static stemd_status find_anchor(const sd_pair *pair, sd_probe *anchor)
{
    sd_probe probes[SD_MAX_PROBES];
    int count = place_probes(pair, probes);
    *anchor = (sd_probe){};
    for (int i = 0; i < count; i++) {
        SD_TRY(sd_check_cancelled(pair->context));
        probes[i].peak = evidence(pair, &probes[i], 0);
        *anchor = probes[i].peak > anchor->peak ? probes[i] : *anchor;
    }
    /* A late reflection can be the highest peak, but moving to it gains little. */
    double least = 1.25 * anchor->peak + SD_EVIDENCE;
    if (fabs(pair->stated_lag) > LEAST_OFFSET) {
        SD_TRY(
            look_near(pair, probes, count, round(pair->stated_lag), TIMECODE_ERROR, least, anchor));
        if (anchor->peak > least)
            return STEMD_OK;
    }
    bool near = anchor->peak > SD_EVIDENCE;
    if (near) {
        probes[0] = *anchor;
        count = 1;
    }
    return look_near(pair, probes, count, 0,
                     near ? SD_FRAME : (SD_LONGEST_OFFSET_MINUTES + 1) * MINUTE, least, anchor);
}

/* From up to a minute around `middle` that both recordings cover, and that lies within [from, to).
 */
static stemd_status speed_near(const sd_pair *pair, double middle, double from, double to,
                               sd_shift shift, double *speed)
{
    from = fmax(from, shift.lag * shift.speed);
    to = fmin(to, ((double)pair->first->length + shift.lag) * shift.speed);
    double length = fmin(to - from, MINUTE),
           start = fmax(fmin(middle - length / 2, to - length), from);
    middle = start + length / 2;
    return sd_find_speed(pair, start, length, middle - (middle / shift.speed - shift.lag), speed);
}

static int rising(const void *first, const void *second)
{
    double a = *(const double *)first, b = *(const double *)second;
    return (a > b) - (a < b);
}

/* A talker who leans over can pass for a drift in one minute, but not in most of several. They are
 * taken from the longest run between jumps. Spans with no shared sound have no vote. */
static stemd_status vote_on_speed(const sd_pair *pair, const sd_relation *relation, double *speed)
{
    double from = 0, to = 0, votes[DRIFT_SPANS];
    sd_shift shift = {.speed = relation->speed};
    for (int i = 0; i <= relation->jumps; i++) {
        double lag = relation->lags[i], start = fmax(relation->starts[i], lag);
        double end =
            fmin(i < relation->jumps ? relation->starts[i + 1] : (double)pair->second->length,
                 (double)pair->first->length + lag);
        if (end - start > to - from) {
            from = start;
            to = end;
            shift.lag = lag;
        }
    }
    int spans = (int)fmin(ceil((to - from) / MINUTE), DRIFT_SPANS), count = 0;
    for (int i = 0; (spans > 1 || relation->jumps) && i < spans; i++) {
        double middle = from + (to - from) * (i + 0.5) / spans;
        if (sd_shared_sound(pair, middle - SPAN / 2.0, SPAN, shift) > SD_EVIDENCE)
            SD_TRY(speed_near(pair, middle, from, to, shift, &votes[count++]));
    }
    qsort(votes, count, sizeof *votes, rising);
    *speed = relation->speed;
    if (count) {
        double low = votes[(count - 1) / 2], high = votes[count / 2];
        *speed = (low - 1) * (high - 1) > 0 ? (low + high) / 2 : 1;
    }
    return STEMD_OK;
}

static stemd_status walk_at_speed(const sd_pair *pair, const sd_probe *anchor, double speed,
                                  sd_relation *relation)
{
    double middle = anchor->position + SD_PROBE / 2.0;
    sd_shift shift = {.lag = anchor->lag + middle / speed - middle, .speed = speed};
    /* Recorders that were started together agree at the start, whatever has built up since. */
    if (fabs(shift.lag) < LEAST_OFFSET)
        shift.lag = 0;
    return sd_find_jumps(pair, fmin(middle, (double)pair->second->length / 2 + anchor->position),
                         shift, relation);
}

static stemd_status relate(const sd_pair *pair, sd_relation *relation)
{
    const double same_speed = 5e-7;
    sd_probe anchor;
    SD_TRY(find_anchor(pair, &anchor));
    if (anchor.peak <= SD_EVIDENCE)
        return STEMD_OK;
    double speed;
    SD_TRY(speed_near(pair, anchor.position + SD_PROBE / 2.0, 0, (double)pair->second->length,
                      (sd_shift){.lag = anchor.lag, .speed = 1}, &speed));
    SD_TRY(walk_at_speed(pair, &anchor, speed, relation));
    SD_TRY(vote_on_speed(pair, relation, &speed));
    if (fabs(speed - relation->speed) > same_speed)
        SD_TRY(walk_at_speed(pair, &anchor, speed, relation));
    SD_TRY(sd_spool_check(pair->first, pair->context->error));
    return sd_spool_check(pair->second, pair->context->error);
}

stemd_status sd_relate(const sd_context *context, sd_spool *first, sd_spool *second,
                       double stated_lag, sd_relation *relation)
{
    sd_arena arena = {};
    sd_pair pair = {.context = context, .first = first, .second = second, .stated_lag = stated_lag};
    *relation = (sd_relation){.speed = 1};
    bool ready = sd_correlator_init(&pair.frame, SD_FRAME, &arena) &&
                 sd_correlator_init(&pair.stretch, SD_STRETCH, &arena);
    stemd_status status = ready ? relate(&pair, relation) : sd_out_of_memory(context->error);
    sd_fft_destroy(pair.frame.fft);
    sd_fft_destroy(pair.stretch.fft);
    sd_arena_free(&arena);
    return status;
}
