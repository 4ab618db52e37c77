#include "core/spatial/direction.h"

#include <math.h>
#include <string.h>

size_t sd_direction_fft_size(size_t bins)
{
    enum { OVERSAMPLING = 4 };
    return sd_fft_fast_size(2 * OVERSAMPLING * (bins - 1));
}

sd_direction_finder sd_direction_finder_alloc(const sd_fft *fft, size_t size, size_t bins,
                                              sd_arena *arena)
{
    return (sd_direction_finder){.fft = fft,
                                 .size = size,
                                 .bins = bins,
                                 .spectrum = (float complex *)sd_arena_buffer(arena, size + 2),
                                 .correlation = sd_arena_buffer(arena, size)};
}

double sd_gcc_phat_delay(const sd_direction_finder *finder, const float complex *columns,
                         int channels, int early, int late)
{
    size_t size = finder->size, peak = 0;
    memset(finder->spectrum, 0, (size / 2 + 1) * sizeof *finder->spectrum);
    for (size_t bin = 0; bin < finder->bins; bin++)
        finder->spectrum[bin] =
            sd_times(columns[bin * channels + late], conjf(columns[bin * channels + early]));
    sd_fft_inverse(finder->fft, finder->spectrum, finder->correlation);
    float highest = -INFINITY;
    for (size_t t = 0; t < size; t++)
        if (finder->correlation[t] > highest)
            highest = finder->correlation[peak = t];
    return 2 * M_PI * (double)peak / (double)size;
}

void sd_fit_steering_vector(const sd_direction_finder *finder, const float complex *columns,
                            int channels, float complex *steering)
{
    size_t bins = finder->bins;
    double share[STEMD_MAX_MICROPHONES] = {};
    double total = 1e-30;
    int nearest = 0;
    for (int c = 0; c < channels; c++) {
        for (size_t bin = 0; bin < bins; bin++)
            share[c] += sd_power(columns[bin * channels + c]);
        total += share[c];
        nearest = share[c] > share[nearest] ? c : nearest;
    }
    for (int c = 0; c < channels; c++) {
        double complex turn =
            c == nearest ? 1 : cexp(-I * sd_gcc_phat_delay(finder, columns, channels, nearest, c));
        double complex value = sqrt(share[c] / total);
        for (size_t bin = 0; bin < bins; bin++, value *= turn)
            steering[bin * channels + c] = (float complex)value;
    }
}
