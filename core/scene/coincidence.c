#include "core/scene/coincidence.h"

#include <math.h>

/* Bins are 7.8 Hz wide, so these span 80 Hz to 3.9 kHz. */
enum { WINDOW_MS = 128, FIRST_BIN = 10, END_BIN = 500, MOST_FRAMES = 400, ANGLES = 64 };

/* A point is panned if the sine of its phase difference, times its balance, is under this. */
static const float PANNED_QUADRATURE = 0.05F;
/* The steady share of the phase difference is over 0.35 in rooms, and under 0.28 in most songs.
 * Those with more, from a reverberator, still have this share of their points at one angle. */
static const double ROOM_STEADINESS = 0.32, MOST_AT_ONE_ANGLE = 0.05;

/* Points count by their magnitude. */
typedef struct {
    float weight, quadrature, unsigned_quadrature, panned[ANGLES];
} bin_sums;

static void add_point(bin_sums *sums, float complex left, float complex right)
{
    float power = sd_power(left) + sd_power(right) + 1e-30F, weight = sqrtf(power);
    float complex cross = 2 / power * sd_times(left, conjf(right));
    sums->weight += weight;
    sums->quadrature += weight * cimagf(cross);
    sums->unsigned_quadrature += weight * fabsf(cimagf(cross));
    if (fabsf(cimagf(cross)) < PANNED_QUADRATURE) {
        float angle = atan2f((sd_power(left) - sd_power(right)) / power, crealf(cross));
        sums->panned[lroundf(ANGLES * (1 + angle / (2 * (float)M_PI))) % ANGLES] += weight;
    }
}

static bool judge(const bin_sums *sums)
{
    const double faint_share = 0.3; /* of the mean weight; louder bins all count about the same */
    double mean = 0, total = 0, steady = 0, varying = 0, panned[ANGLES] = {}, peak = 0;
    for (size_t k = FIRST_BIN; k < END_BIN; k++)
        mean += sums[k].weight / (END_BIN - FIRST_BIN);
    for (size_t k = FIRST_BIN; k < END_BIN; k++) {
        double scale = 1 / (sums[k].weight + faint_share * mean);
        total += scale * sums[k].weight;
        steady += scale * fabsf(sums[k].quadrature);
        varying += scale * sums[k].unsigned_quadrature;
        for (int i = 0; i < ANGLES; i++)
            panned[i] += scale * sums[k].panned[i];
    }
    for (int i = 0; i < ANGLES; i++)
        peak = SD_MAX(peak, panned[i]);
    return steady > ROOM_STEADINESS * varying && peak < MOST_AT_ONE_ANGLE * total;
}

bool sd_is_coincident_pair(const sd_signal *mix, int rate, bool *coincident)
{
    assert(mix->channels == 2 && rate >= STEMD_MIN_RATE);
    sd_arena arena = {};
    size_t size = sd_fft_fast_size((size_t)rate * WINDOW_MS / 1000);
    sd_stft *stft = sd_stft_create(SD_WINDOW_HANN, size, size / 2, nullptr);
    bin_sums *sums = sd_arena_alloc(&arena, END_BIN, sizeof *sums);
    float complex *left = sd_arena_alloc(&arena, sd_padded(size / 2 + 1), sizeof *left);
    bool ready = stft && !arena.failed;
    size_t frames = ready ? sd_stft_frames(stft, mix->length) : 0,
           count = SD_MIN(frames, MOST_FRAMES);
    for (size_t i = 0; i < count; i++) {
        sd_stft_analyse(stft, mix->channel[0], mix->length, i * frames / count, left, 0);
        const float complex *right =
            sd_stft_frame(stft, mix->channel[1], mix->length, i * frames / count, 0);
        for (size_t k = FIRST_BIN; k < END_BIN; k++)
            add_point(&sums[k], left[k], right[k]);
    }
    *coincident = ready && judge(sums);
    sd_stft_destroy(stft);
    sd_arena_free(&arena);
    return ready;
}
