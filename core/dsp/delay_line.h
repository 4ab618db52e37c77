/* A fractional delay line: a stretch of an endless signal, which can be read between samples. */
#ifndef SD_DELAY_LINE_H
#define SD_DELAY_LINE_H

#include "core/base/base.h"

/* Reading a position takes this many samples to either side of it. */
enum { SD_DELAY_LINE_REACH = 49 };

/* Holds samples [first, end), and counts the rest as silent. Zero-initialise, and free `samples`.
 */
typedef struct {
    float *samples;
    int64_t first, end;
    size_t capacity;
} sd_delay_line;

/* False when out of memory. */
bool sd_delay_line_append(sd_delay_line *line, const float *samples, size_t count);
/* Drops what is not needed to read from `position` on. */
void sd_delay_line_forget(sd_delay_line *line, double position);
/* out[t] = the signal at position + t * speed, for a speed within a thousandth of one. Whole
 * positions at a speed of one are copied exactly; otherwise the top tenth of the band is inexact.
 */
void sd_delay_line_read(const sd_delay_line *line, double position, double speed, float *out,
                        size_t count);

#endif
