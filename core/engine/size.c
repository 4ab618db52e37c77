#include "core/engine/size.h"
#include "core/plan/planner.h"

#include <math.h>

/* A minute teaches a method most of what it can learn about a room. Many channels at a high rate
 * get less, since their images grow with the square of the channels. */
size_t sd_longest_block(int rate, int channels)
{
    const double image_samples = 24e6, least_seconds = 18, most_seconds = 60;
    return (size_t)(rate * fmax(least_seconds,
                                fmin(most_seconds, image_samples / rate / channels / channels)));
}

size_t stemd_memory_estimate(const stemd_options *options, int rate, int channels, int64_t frames)
{
    double hop_ms = sd_asked_or(options->values, STEMD_OPT_HOP_MS,
                                sd_asked_or(options->values, STEMD_OPT_WINDOW_MS, 512) / 4);
    double window_ms = sd_asked_or(options->values, STEMD_OPT_WINDOW_MS,
                                   fmax(fmin(1024, 15 * hop_ms), 2 * hop_ms));
    if (!options->values[STEMD_OPT_HOP_MS].set)
        window_ms = 4 * hop_ms;
    double stems = fmax(sd_asked_or(options->values, STEMD_OPT_SOURCES, 4), channels) + 1;
    double samples = (double)sd_longest_block(rate, channels);
    if (frames > 0)
        samples = fmin(samples, (double)frames + 8.0 * rate);
    double spectra = 1000 * samples / rate / hop_ms + SD_LANES, bins = window_ms * rate / 2000;

    double audio = samples * channels * (2 + stems);
    double spectrograms = spectra * bins * (4 * channels + 2.5 * stems);
    double factors = stems * sd_asked_or(options->values, STEMD_OPT_BASES, 20) *
                     ((2 * SD_CHUNKS + 1) * spectra + bins);
    double matrices = 4 * bins * channels * channels * (stems + 4);
    return (size_t)((audio + spectrograms + factors + matrices) * sizeof(float)) + (128 << 20);
}
