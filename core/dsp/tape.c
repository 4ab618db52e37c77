#include "core/dsp/tape.h"

#include "core/kernels/kernels.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { HALF = SD_TAPE_REACH - 1, TAPS = 2 * HALF };

bool sd_tape_append(sd_tape *tape, const float *samples, size_t count)
{
    size_t held = (size_t)(tape->end - tape->first);
    if (held + count >= tape->capacity) {
        size_t capacity = (held + count) / 2 * 3 + SD_LANES;
        float *grown = realloc(tape->samples, capacity * sizeof *grown);
        if (!grown)
            return false;
        tape->samples = grown;
        tape->capacity = capacity;
    }
    memcpy(tape->samples + held, samples, count * sizeof *samples);
    tape->end += (int64_t)count;
    return true;
}

void sd_tape_forget(sd_tape *tape, double position)
{
    int64_t first = SD_MIN((int64_t)position - SD_TAPE_REACH, tape->end);
    if (first <= tape->first)
        return;
    memmove(tape->samples, tape->samples + (first - tape->first),
            (size_t)(tape->end - first) * sizeof(float));
    tape->first = first;
}

static void copy(const sd_tape *tape, int64_t position, float *out, size_t count)
{
    int64_t from = SD_MAX(position, tape->first), to = SD_MIN(position + (int64_t)count, tape->end);
    if (to - from != (int64_t)count)
        memset(out, 0, count * sizeof *out);
    if (to > from)
        memcpy(out + (from - position), tape->samples + (from - tape->first),
               (size_t)(to - from) * sizeof *out);
}

/* A windowed sinc, for the point `fraction` past tap HALF - 1. */
static void fill_filter(float fraction, float *filter)
{
    float height = sinf((float)M_PI * fminf(fraction, 1 - fraction)) / (float)M_PI;
    for (int tap = 0; tap < TAPS; tap++) {
        float distance = (float)(tap - (HALF - 1)) - fraction;
        float window = 1 - distance * distance / (HALF * HALF);
        filter[tap] = (tap % 2 ? -height : height) / distance * window * window * window * window;
    }
}

/* The fraction moves so slowly that one filter serves a vector of outputs. */
void sd_tape_play(const sd_tape *tape, double position, double speed, float *out, size_t count)
{
    if (speed == 1 && position == floor(position)) {
        copy(tape, (int64_t)position, out, count);
        return;
    }
    for (size_t t = 0; t < count; t += SD_LANES) {
        const double middle = (SD_LANES - 1) / 2.0, least = 1e-6;
        double start = position + ((double)t + middle) * speed - middle, whole = floor(start);
        float filter[TAPS], nearby[TAPS + SD_LANES], played[SD_LANES];
        fill_filter((float)fmin(fmax(start - whole, least), 1 - least), filter);
        copy(tape, (int64_t)whole - (HALF - 1), nearby, SD_COUNT(nearby));
        sd_kernels()->combine(nearby, 1, filter, 1, TAPS, SD_LANES, played);
        memcpy(out + t, played, SD_MIN(SD_LANES, count - t) * sizeof *out);
    }
}
