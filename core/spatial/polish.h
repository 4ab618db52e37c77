/* Polishing: demixing with filters far longer than the window that judges them.
 *
 * Demixing bin by bin needs a window that outlasts the room, but in such a window sources overlap
 * nearly everywhere and there are few frames to learn from. Here the two lengths are independent.
 * Each iteration passes the outputs through a matrix of long FIR filters, I - step D, chosen to
 * lower the same kind of cost as IDLMA equation 15: that of core/source/sparse.h on a short STFT,
 * less the log-determinant of all the filters so far. D is a preconditioned conjugate gradient.
 *
 * It needs a start that is already roughly separated, and it colours and dereverberates its
 * outputs, so core/spatial/refit.h must find their images afterwards. */
#ifndef SD_POLISH_H
#define SD_POLISH_H

#include "core/base/context.h"
#include "core/dsp/stft.h"

typedef struct {
    int iterations;      /* at most */
    size_t taps, window; /* each a multiple of 32 */
} sd_polish_settings;

/* Improves `outputs` in place, as one phase of the cost log. */
stemd_status sd_polish(const sd_context *context, const sd_polish_settings *settings,
                       sd_signal *outputs);

#endif
