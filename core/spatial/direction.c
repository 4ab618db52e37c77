#include "core/spatial/direction.h"

#include <math.h>
#include <string.h>

enum { OVERSAMPLING = 4 };

typedef struct {
    sd_fft *fft;
    size_t size;
    float complex *spectrum;
    float *correlation;
} delay_finder;

/* The phase by which channel `late` lags channel `early` more in each bin than in the last. */
static double phase_slope(const delay_finder *finder, const float complex *columns, size_t bins,
                          int channels, int early, int late)
{
    memset(finder->spectrum, 0, (finder->size / 2 + 1) * sizeof *finder->spectrum);
    for (size_t bin = 0; bin < bins; bin++)
        finder->spectrum[bin] =
            sd_times(columns[bin * channels + late], conjf(columns[bin * channels + early]));
    sd_fft_inverse(finder->fft, finder->spectrum, finder->correlation);
    size_t peak = 0;
    for (size_t t = 1; t < finder->size; t++)
        if (finder->correlation[t] > finder->correlation[peak])
            peak = t;
    return 2 * M_PI * (double)peak / (double)finder->size;
}

static void fit(const delay_finder *finder, const float complex *columns, size_t bins, int channels,
                float complex *steering)
{
    double share[STEMD_MAX_CHANNELS] = {0};
    int nearest = 0;
    for (int c = 0; c < channels; c++) {
        for (size_t bin = 0; bin < bins; bin++)
            share[c] += sd_power(columns[bin * channels + c]) / (double)bins;
        nearest = share[c] > share[nearest] ? c : nearest;
    }
    for (int c = 0; c < channels; c++) {
        double complex turn =
            c == nearest ? 1 : cexp(-I * phase_slope(finder, columns, bins, channels, nearest, c));
        double complex value = sqrt(share[c]);
        for (size_t bin = 0; bin < bins; bin++, value *= turn)
            steering[bin * channels + c] = (float complex)value;
    }
}

bool sd_fit_direction(const float complex *columns, size_t bins, int channels,
                      float complex *steering)
{
    sd_arena arena = {0};
    size_t size = sd_fft_fast_size(2 * OVERSAMPLING * (bins - 1));
    delay_finder finder = {sd_fft_create(size), size,
                           sd_arena_alloc(&arena, size / 2 + 1, sizeof(float complex)),
                           sd_arena_floats(&arena, size)};
    bool ready = finder.fft && !arena.failed;
    if (ready)
        fit(&finder, columns, bins, channels, steering);
    sd_fft_destroy(finder.fft);
    sd_arena_free(&arena);
    return ready;
}
