#include "core/scene/affinity.h"

#include <math.h>
#include <string.h>

/* Below the band lies hum, and above it a moving source's phase does not hold. */
enum { WINDOW_MS = 128, LOWEST_HZ = 70, HIGHEST_HZ = 2000 };
enum { FIRST_BIN = LOWEST_HZ * WINDOW_MS / 1000, END_BIN = HIGHEST_HZ * WINDOW_MS / 1000 };

struct sd_pair_sums {
    double complex cross;
    double chance; /* the sum of |cross|², which is what |sum|² comes to for unrelated tracks */
};

bool sd_affinity_meter_init(sd_affinity_meter *meter, int tracks, int rate)
{
    size_t size = sd_fft_fast_size((size_t)rate * WINDOW_MS / 1000), bins = END_BIN - FIRST_BIN;
    *meter = (sd_affinity_meter){.tracks = tracks,
                                 .bins = bins,
                                 .stft = sd_stft_create(SD_WINDOW_HANN, size, size / 2, nullptr)};
    meter->spectra = sd_arena_alloc(&meter->arena, tracks * bins, sizeof *meter->spectra);
    meter->sums =
        sd_arena_alloc(&meter->arena, tracks * (tracks + 1) / 2 * bins, sizeof *meter->sums);
    return meter->stft && !meter->arena.failed;
}

void sd_affinity_meter_free(sd_affinity_meter *meter)
{
    sd_stft_destroy(meter->stft);
    sd_arena_free(&meter->arena);
}

static struct sd_pair_sums *sums_of(const sd_affinity_meter *meter, int j, int k)
{
    return meter->sums + (k * (k + 1) / 2 + j) * meter->bins;
}

static void note_power(double *loudest, double power)
{
    for (int i = 0; i < SD_PEAK_FRAMES; i++) {
        double lesser = fmin(loudest[i], power);
        loudest[i] = fmax(loudest[i], power);
        power = lesser;
    }
}

static void add_pair(const sd_affinity_meter *meter, int j, int k)
{
    const float complex *a = meter->spectra + j * meter->bins,
                        *b = meter->spectra + k * meter->bins;
    struct sd_pair_sums *sums = sums_of(meter, j, k);
    for (size_t bin = 0; bin < meter->bins; bin++) {
        double complex cross = sd_times(a[bin], conjf(b[bin]));
        sums[bin].cross += cross;
        sums[bin].chance += creal(cross) * creal(cross) + cimag(cross) * cimag(cross);
    }
}

void sd_affinity_meter_add(sd_affinity_meter *meter, const sd_signal *part)
{
    size_t size = meter->stft->size;
    for (size_t start = 0; start < part->length; start += size) {
        sd_signal frame = sd_signal_part(part, start, SD_MIN(size, part->length - start));
        for (int k = 0; k < meter->tracks; k++) {
            const float *samples = frame.channel[k];
            note_power(meter->loudest[k],
                       sd_energy_about_mean(samples, frame.length) / (double)size);
            memcpy(meter->spectra + k * meter->bins,
                   sd_stft_frame(meter->stft, samples, frame.length, 1, 0) + FIRST_BIN,
                   meter->bins * sizeof *meter->spectra);
            for (int j = 0; j <= k; j++)
                add_pair(meter, j, k);
        }
    }
}

static double coherence(const sd_affinity_meter *meter, int j, int k)
{
    const struct sd_pair_sums *pair = sums_of(meter, j, k), *first = sums_of(meter, j, j),
                              *second = sums_of(meter, k, k);
    double sum = 0;
    for (size_t bin = 0; bin < meter->bins; bin++)
        sum += (pow(cabs(pair[bin].cross), 2) - pair[bin].chance) /
               (creal(first[bin].cross) * creal(second[bin].cross) + 1e-60);
    return fmax(sum / (double)meter->bins, 0);
}

void sd_affinity_meter_read(const sd_affinity_meter *meter, sd_affinity *affinity)
{
    *affinity = (sd_affinity){.tracks = meter->tracks};
    for (int k = 0; k < meter->tracks; k++) {
        for (int i = 0; i < SD_PEAK_FRAMES && meter->loudest[k][i] > SD_SILENT_POWER; i++)
            affinity->peaks[k] = meter->loudest[k][i];
        for (int j = 0; j < k; j++)
            affinity->coherence[j][k] = affinity->coherence[k][j] = coherence(meter, j, k);
    }
}
