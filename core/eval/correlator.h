/* Cross-correlations of long signals at a few lags, a block at a time.
 *
 * All in double precision: the normal equations built from them span the signals' whole dynamic
 * range, which for a low-passed recording is more than single precision holds. */
#ifndef SD_CORRELATOR_H
#define SD_CORRELATOR_H

#include "core/base/base.h"

enum {
    SD_EVAL_TAPS = 512, /* the length of BSS Eval's distortion filters */
    SD_CORRELATOR_BLOCK = 3 * SD_EVAL_TAPS,
};

/* The first `delayed` signals are correlated with all of them. */
typedef struct {
    int delayed, signals;
    const double *values;
} sd_correlations;

/* Element k, below SD_EVAL_TAPS, is the sum over t of delayed(t - k) * signal(t). */
static inline const double *sd_correlation(const sd_correlations *all, int delayed, int signal)
{
    return all->values + ((size_t)delayed * all->signals + signal) * SD_EVAL_TAPS;
}

typedef struct sd_correlator sd_correlator;

/* nullptr when out of memory. */
sd_correlator *sd_correlator_create(int delayed, int signals);
void sd_correlator_destroy(sd_correlator *correlator);

/* Takes the next SD_CORRELATOR_BLOCK samples of each signal, one signal after another. */
void sd_correlator_add(sd_correlator *correlator, const float *block);

/* Call once. The result lives as long as the correlator. */
sd_correlations sd_correlator_finish(sd_correlator *correlator);

#endif
