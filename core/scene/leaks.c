#include "core/scene/leaks.h"

#include "core/dsp/matrix.h"

#include <math.h>

bool sd_may_leak(const sd_spectrogram *x, int from, int into, const bool *frames)
{
    /* In standard deviations of chance; and the pairs of points that would show a coherence of
     * 0.05. */
    const double evidence = 6, enough_pairs = 6400;
    const float loud_share = 0.1F; /* of the bin's mean power */
    double likeness = 0, pairs = 0;
    for (size_t bin = 1; bin < x->bins / 2; bin++) {
        const float *a = sd_spectrogram_row(x, bin, from), *b = sd_spectrogram_row(x, bin, into);
        float least =
            frames ? loud_share * (float)(sd_dot(a, a, 2 * x->stride) / (double)x->frames) : 0;
        float complex sum = 0;
        double count = 0;
        for (size_t j = 0; j < x->frames; j += 2) { /* those that overlap are alike anyway */
            float complex source = a[j] + I * a[x->stride + j];
            float complex cross = sd_times(b[j] + I * b[x->stride + j], conjf(source));
            if ((frames && !frames[j]) || sd_power(source) < least)
                continue;
            if (sd_power(cross) > 1e-24F) {
                sum += cross / sqrtf(sd_power(cross));
                count++;
            }
        }
        likeness += sd_power(sum) - count;
        pairs += count * (count - 1);
    }
    return pairs < enough_pairs || likeness > evidence * sqrt(pairs);
}

/* It is the one whose sign stands alone in the null vector of the correlation matrix. */
int sd_find_mix(sd_pool *pool, const sd_signal *even, const float *gains)
{
    const double null_value = 1e-4, involved = 0.05;
    int size = even->channels, counts[2] = {}, quietest[2] = {-1, -1};
    sd_complex correlation[SD_MATRIX_SIZE] = {}, vectors[SD_MATRIX_SIZE];
    double values[STEMD_MAX_MICROPHONES];
    for (int a = 0; a < size; a++)
        for (int b = a; b < size; b++)
            correlation[a * size + b] = correlation[b * size + a] =
                a == b ? 1
                       : sd_long_dot(pool, even->channel[a], even->channel[b], even->length) /
                             (double)even->length;
    sd_matrix_eigen(size, correlation, values, vectors);
    for (int c = 0; values[size - 1] < null_value && c < size; c++) {
        double weight = creal(vectors[(size - 1) * size + c]);
        int side = weight > 0;
        if (fabs(weight) > involved && (!counts[side]++ || gains[c] > gains[quietest[side]]))
            quietest[side] = c;
    }
    if (!counts[0] || !counts[1])
        return SD_MAX(quietest[0], quietest[1]);
    return quietest[counts[0] == counts[1] ? gains[quietest[1]] > gains[quietest[0]]
                                           : counts[1] < counts[0]];
}
