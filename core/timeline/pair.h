/* How two recordings of one event differ in timing, from the sound that they share. Positions and
 * lags are in samples at SD_TIMING_RATE. */
#ifndef SD_PAIR_H
#define SD_PAIR_H

#include "core/audio/spool.h"
#include "core/base/context.h"
#include "core/dsp/fft.h"

enum { SD_TIMING_RATE = 8000, SD_LONGEST_OFFSET_MINUTES = 30, SD_MAX_JUMPS = 63 };

/* What the second recording has at t, the first has at t / speed - lag. */
typedef struct {
    double lag, speed;
} sd_shift;

typedef struct {
    bool related; /* whether they share any sound; if not, they count as in step */
    double speed; /* of the second recorder's clock; one unless a drift is clear */
    int jumps;
    double starts[SD_MAX_JUMPS + 1], lags[SD_MAX_JUMPS + 1]; /* in the second, and from there on */
} sd_relation;

/* `stated_lag` is what their timecodes say, or NaN. It is only a place to look first. */
stemd_status sd_relate(const sd_context *context, sd_spool *first, sd_spool *second,
                       double stated_lag, sd_relation *relation);

/* ---- The parts of that ---- */

/* A frame is a quarter of a second. A stretch is two seconds: several times a room's echo. */
enum { SD_FRAME = 2048, SD_STRETCH = 8 * SD_FRAME };
/* In standard deviations of chance, what counts as evidence. */
#define SD_EVIDENCE 6.0

typedef struct {
    sd_fft *fft;
    size_t size, bins;
    float *samples, *margined, *window;
    float complex *cross, *other, *sum;
} sd_correlator;

typedef struct {
    const sd_context *context;
    sd_spool *first, *second;
    double stated_lag;
    sd_correlator frame, stretch;
} sd_pair;

/* False when out of memory. The caller destroys self->fft in any case. */
bool sd_correlator_init(sd_correlator *self, size_t size, sd_arena *arena);

/* Leaves in self->cross the GCC-PHAT spectrum (Knapp and Carter, 1976), the cross-spectrum's phase,
 * of the piece that starts at `position` of the second. */
void sd_cross_phase(const sd_pair *pair, const sd_correlator *self, double position,
                    sd_shift shift);

/* How alike the cross-phases of frames are within groups of so many, in standard deviations. */
double sd_frame_likeness(const sd_pair *pair, double position, double length, sd_shift shift,
                         size_t group);

/* How surely that span shares sound at this shift, give or take a tenth of a second. */
double sd_shared_sound(const sd_pair *pair, double position, double length, sd_shift shift);

/* A piece of the second recording, to be looked for in the first. */
enum { SD_PROBE = 4 * SD_STRETCH, SD_MAX_PROBES = 16 };
typedef struct {
    double position, lag, peak;
} sd_probe;

/* Sets each probe's likeliest lag, for a speed of one, among those within `reach` of the lag it
 * has. */
stemd_status sd_search(const sd_pair *pair, sd_probe *probes, int count, double reach);

/* The second clock's speed, from a span that has `lag` at its middle for a speed of one. */
stemd_status sd_find_speed(const sd_pair *pair, double position, double length, double lag,
                           double *speed);

/* Fills in the jumps, going both ways from a `position` at which `shift` holds. */
stemd_status sd_find_jumps(const sd_pair *pair, double position, sd_shift shift,
                           sd_relation *relation);

#endif
