#include "core/dsp/survey.h"

#include "core/dsp/matrix.h"

#include <math.h>
#include <string.h>

enum { SPOTS = 48, FRAMES_PER_SPOT = 12, WINDOW_MS = 32 };
/* Above this a head or a housing between two microphones makes their levels differ too. */
enum { SHADOW_HZ = 500 };

static void compare_channels(const sd_signal *mix, sd_survey *survey, int loudest[2])
{
    int size = mix->channels;
    double energy[STEMD_MAX_CHANNELS] = {0}, values[STEMD_MAX_CHANNELS];
    loudest[0] = loudest[1] = 0;
    for (int c = 0; c < size; c++) {
        energy[c] = sd_dot(mix->channel[c], mix->channel[c], mix->length);
        loudest[0] = energy[c] > energy[loudest[0]] ? c : loudest[0];
    }
    loudest[1] = (loudest[0] + 1) % size;
    survey->dead_channel = -1;
    for (int c = size - 1; c >= 0; c--) {
        if (c != loudest[0] && energy[c] > energy[loudest[1]])
            loudest[1] = c;
        if (energy[c] < 1e-7 * energy[loudest[0]]) {
            survey->dead_channel = c;
            energy[c] = INFINITY;
        }
    }
    sd_complex correlation[SD_MATRIX_SIZE] = {0}, vectors[SD_MATRIX_SIZE];
    for (int a = 0; a < size; a++)
        for (int b = a; b < size; b++)
            correlation[a * size + b] = correlation[b * size + a] =
                sd_dot(mix->channel[a], mix->channel[b], mix->length) /
                sqrt(energy[a] * energy[b] + 1e-60);
    sd_matrix_eigen(size, correlation, values, vectors);
    survey->independent = 0;
    for (int c = 0; c < size; c++)
        survey->independent += values[c] > 1e-5;
}

typedef struct {
    float first, second;
    float complex cross;
} bin_sums;

/* Sums over a few frames, short enough that one source usually holds each bin throughout. */
static void sum_spot(const sd_stft *stft, const sd_signal *mix, const int pair[2],
                     size_t first_frame, float complex *kept, bin_sums *sums)
{
    memset(sums, 0, stft->bins * sizeof *sums);
    for (size_t frame = first_frame; frame < first_frame + FRAMES_PER_SPOT; frame++) {
        memcpy(kept, sd_stft_frame(stft, mix->channel[pair[0]], mix->length, frame, 0),
               stft->bins * sizeof *kept);
        const float complex *second =
            sd_stft_frame(stft, mix->channel[pair[1]], mix->length, frame, 0);
        for (size_t k = 0; k < stft->bins; k++) {
            sums[k].first += sd_power(kept[k]);
            sums[k].second += sd_power(second[k]);
            sums[k].cross += sd_times(kept[k], conjf(second[k]));
        }
    }
}

static void compare_spectra(const sd_stft *stft, const sd_signal *mix, const int pair[2], int rate,
                            sd_survey *survey, sd_arena *arena)
{
    float complex *kept = sd_arena_alloc(arena, stft->bins, sizeof *kept);
    bin_sums *sums = sd_arena_alloc(arena, stft->bins, sizeof *sums);
    float *level = sd_arena_floats(arena, stft->bins);
    float *mean_lead = sd_arena_floats(arena, stft->bins);
    if (arena->failed)
        return;
    size_t frames = sd_stft_frames(stft, mix->length),
           spots = SD_MIN(SPOTS, frames / FRAMES_PER_SPOT + 1);
    double phased = 0, unequal = 0, low_total = 1e-30, total = 1e-30, mean_level = 0;
    for (size_t spot = 0; spot < spots; spot++) {
        sum_spot(stft, mix, pair, 1 + spot * frames / spots, kept, sums);
        for (size_t k = 0; k < stft->bins; k++) {
            double both = (double)sums[k].first * sums[k].second, weight = sqrt(sqrt(both));
            double in_phase = crealf(sums[k].cross);
            /* The constant keeps rounding between near-identical channels from counting. */
            double lead = cimagf(sums[k].cross) / sqrt(1.003 * both - in_phase * in_phase + 1e-60);
            phased += weight * lead * lead;
            mean_lead[k] += (float)(weight * lead);
            if (k * rate <= SHADOW_HZ * stft->size) {
                unequal += weight * fabsf(sums[k].first - sums[k].second) /
                           (sums[k].first + sums[k].second + 1e-30F);
                low_total += weight;
            }
            total += weight;
            level[k] += sums[k].first;
            mean_level += sums[k].first / (double)stft->bins;
        }
    }
    size_t top = stft->bins - 1;
    while (top > 0 && level[top] < 1e-7 * mean_level)
        top--;
    survey->top_hz = (double)top * rate / (double)stft->size;
    /* Chorus and stereo echo also shift phases, but not the same way all through a recording. */
    double steady = 0;
    for (size_t k = 0; k < stft->bins; k++)
        steady += fabsf(mean_lead[k]);
    survey->level_difference = unequal / low_total;
    survey->phase_difference = sqrt(phased * steady) / total;
}

bool sd_survey_take(const sd_signal *mix, int rate, sd_survey *survey)
{
    int loudest[2];
    compare_channels(mix, survey, loudest);
    sd_arena arena = {0};
    size_t size = sd_fft_fast_size((size_t)rate * WINDOW_MS / 1000);
    sd_stft *stft = sd_stft_create(SD_WINDOW_HANN, size, size / 2, NULL);
    if (stft)
        compare_spectra(stft, mix, loudest, rate, survey, &arena);
    bool done = stft && !arena.failed;
    sd_stft_destroy(stft);
    sd_arena_free(&arena);
    return done;
}
