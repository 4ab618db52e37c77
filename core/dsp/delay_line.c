#include "core/dsp/delay_line.h"

#include "core/kernels/kernels.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { HALF = SD_DELAY_LINE_REACH - 1, TAPS = 2 * HALF };

bool sd_delay_line_append(sd_delay_line *line, const float *samples, size_t count)
{
    size_t held = (size_t)(line->end - line->first);
    if (held + count >= line->capacity) {
        size_t capacity = (held + count) / 2 * 3 + SD_LANES;
        float *grown = realloc(line->samples, capacity * sizeof *grown);
        if (!grown)
            return false;
        line->samples = grown;
        line->capacity = capacity;
    }
    memcpy(line->samples + held, samples, count * sizeof *samples);
    line->end += (int64_t)count;
    return true;
}

void sd_delay_line_forget(sd_delay_line *line, double position)
{
    int64_t first = SD_MIN((int64_t)position - SD_DELAY_LINE_REACH, line->end);
    if (first <= line->first)
        return;
    memmove(line->samples, line->samples + (first - line->first),
            (size_t)(line->end - first) * sizeof(float));
    line->first = first;
}

static void copy(const sd_delay_line *line, int64_t position, float *out, size_t count)
{
    int64_t from = SD_MAX(position, line->first), to = SD_MIN(position + (int64_t)count, line->end);
    if (to - from != (int64_t)count)
        memset(out, 0, count * sizeof *out);
    if (to > from)
        memcpy(out + (from - position), line->samples + (from - line->first),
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
void sd_delay_line_read(const sd_delay_line *line, double position, double speed, float *out,
                        size_t count)
{
    if (speed == 1 && position == floor(position)) {
        copy(line, (int64_t)position, out, count);
        return;
    }
    for (size_t t = 0; t < count; t += SD_LANES) {
        const double middle = (SD_LANES - 1) / 2.0, least = 1e-6;
        double start = position + ((double)t + middle) * speed - middle, whole = floor(start);
        float filter[TAPS], nearby[TAPS + SD_LANES], played[SD_LANES];
        fill_filter((float)fmin(fmax(start - whole, least), 1 - least), filter);
        copy(line, (int64_t)whole - (HALF - 1), nearby, SD_COUNT(nearby));
        sd_kernels()->combine(nearby, 1, filter, 1, TAPS, SD_LANES, played);
        memcpy(out + t, played, SD_MIN(SD_LANES, count - t) * sizeof *out);
    }
}
