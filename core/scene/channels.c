#include "core/scene/channels.h"

#include "core/dsp/matrix.h"

#include <math.h>

enum { EXCERPTS = 48, FRAMES_PER_EXCERPT = 12, WINDOW_MS = 32 };

/* Ratios of power: a channel 70 dB under the loudest is dead, one whose own part is 50 dB under
 * what it shares is a copy, and a bin 70 dB under the mean is empty. */
static const double DEAD_CHANNEL = 1e-7, COPIED_CHANNEL = 1e-5, EMPTY_BIN = 1e-7;
/* Just over one, which keeps rounding between near-identical channels from counting as phase. */
static const double COHERENCE_MARGIN = 1.003;

static void compare_channels(sd_pool *pool, const sd_signal *mix, sd_channel_relations *relations,
                             int loudest[2])
{
    int size = mix->channels;
    double energy[STEMD_MAX_MICROPHONES] = {}, own[STEMD_MAX_MICROPHONES],
           values[STEMD_MAX_MICROPHONES];
    loudest[0] = loudest[1] = 0;
    for (int c = 0; c < size; c++) {
        own[c] = energy[c] = sd_long_dot(pool, mix->channel[c], mix->channel[c], mix->length);
        loudest[0] = energy[c] > energy[loudest[0]] ? c : loudest[0];
    }
    loudest[1] = (loudest[0] + 1) % size;
    relations->dead_channel = -1;
    for (int c = size - 1; c >= 0; c--) {
        if (c != loudest[0] && energy[c] > energy[loudest[1]])
            loudest[1] = c;
        if (energy[c] < DEAD_CHANNEL * energy[loudest[0]]) {
            relations->dead_channel = c;
            energy[c] = INFINITY;
        }
    }
    sd_complex correlation[SD_MATRIX_SIZE] = {}, vectors[SD_MATRIX_SIZE];
    for (int a = 0; a < size; a++)
        for (int b = a; b < size; b++)
            correlation[a * size + b] = correlation[b * size + a] =
                (a == b ? own[a]
                        : sd_long_dot(pool, mix->channel[a], mix->channel[b], mix->length)) /
                sqrt(energy[a] * energy[b] + 1e-60);
    sd_matrix_eigen(size, correlation, values, vectors);
    relations->independent = 0;
    for (int c = 0; c < size; c++)
        relations->independent += values[c] > COPIED_CHANNEL;
}

typedef struct {
    float first, second;
    float complex cross;
} bin_sums;

/* What one excerpt shows. Bins are weighted by their magnitude. */
typedef struct {
    double phased, weight;
    bin_sums *sums;
    float *leads; /* for each bin: by how much the first channel's phase leads */
} excerpt;

typedef struct {
    const sd_stft *stft;
    const sd_signal *mix;
    const int *pair;
    size_t excerpt_count;
    excerpt excerpts[EXCERPTS];
    float complex *kept; /* a spectrum for each thread */
} sampling;

/* Sums over a few frames, short enough that one source usually holds each bin throughout. */
static void sum_excerpt(const sampling *run, size_t first_frame, bin_sums *sums, int thread)
{
    const sd_signal *mix = run->mix;
    float complex *first = run->kept + thread * sd_padded(run->stft->bins);
    for (size_t frame = first_frame; frame < first_frame + FRAMES_PER_EXCERPT; frame++) {
        sd_stft_analyse(run->stft, mix->channel[run->pair[0]], mix->length, frame, first, thread);
        const float complex *second =
            sd_stft_frame(run->stft, mix->channel[run->pair[1]], mix->length, frame, thread);
        for (size_t k = 0; k < run->stft->bins; k++) {
            sums[k].first += sd_power(first[k]);
            sums[k].second += sd_power(second[k]);
            sums[k].cross += sd_times(first[k], conjf(second[k]));
        }
    }
}

static void measure_excerpt(void *context, size_t index, int thread)
{
    sampling *run = context;
    excerpt self = run->excerpts[index];
    const bin_sums *sums = self.sums;
    sum_excerpt(run, 1 + index * sd_stft_frames(run->stft, run->mix->length) / run->excerpt_count,
                self.sums, thread);
    for (size_t k = 0; k < run->stft->bins; k++) {
        double both = (double)sums[k].first * sums[k].second, weight = sqrt(sqrt(both));
        double in_phase = crealf(sums[k].cross);
        double lead =
            cimagf(sums[k].cross) / sqrt(COHERENCE_MARGIN * both - in_phase * in_phase + 1e-60);
        self.phased += weight * lead * lead;
        self.leads[k] = (float)(weight * lead);
        self.weight += weight;
    }
    run->excerpts[index] = self;
}

static void compare_spectra(const sd_stft *stft, const sd_signal *mix, const int pair[2], int rate,
                            sd_channel_relations *relations, sd_arena *arena)
{
    size_t bins = stft->bins;
    sampling run = {.stft = stft,
                    .mix = mix,
                    .pair = pair,
                    .excerpt_count = SD_MIN(
                        EXCERPTS, sd_stft_frames(stft, mix->length) / FRAMES_PER_EXCERPT + 1),
                    .kept = sd_arena_alloc(arena, sd_pool_threads(stft->pool) * sd_padded(bins),
                                           sizeof(float complex))};
    for (size_t i = 0; i < run.excerpt_count; i++)
        run.excerpts[i] = (excerpt){.sums = sd_arena_alloc(arena, bins, sizeof(bin_sums)),
                                    .leads = sd_arena_floats(arena, bins)};
    if (arena->failed)
        return;
    sd_pool_run(stft->pool, run.excerpt_count, measure_excerpt, &run);

    excerpt *all = run.excerpts;
    for (const excerpt *next = all + 1; next < all + run.excerpt_count; next++) {
        all->phased += next->phased;
        all->weight += next->weight;
        for (size_t k = 0; k < bins; k++) {
            all->sums[k].first += next->sums[k].first;
            all->leads[k] += next->leads[k];
        }
    }
    /* Chorus and stereo echo also shift phases, but not the same way all through a recording. */
    double steady = 0, mean_level = 0;
    for (size_t k = 0; k < bins; k++) {
        steady += fabsf(all->leads[k]);
        mean_level += all->sums[k].first / (double)bins;
    }
    size_t top = bins - 1;
    while (top > 0 && all->sums[top].first < EMPTY_BIN * mean_level)
        top--;
    relations->top_hz = (double)top * rate / (double)stft->size;
    relations->phase_difference = sqrt(all->phased * steady) / (all->weight + 1e-30);
}

bool sd_relate_channels(sd_pool *pool, const sd_signal *mix, int rate,
                        sd_channel_relations *relations)
{
    int loudest[2];
    compare_channels(pool, mix, relations, loudest);
    sd_arena arena = {};
    size_t size = sd_fft_fast_size((size_t)rate * WINDOW_MS / 1000);
    sd_stft *stft = sd_stft_create(SD_WINDOW_HANN, size, size / 2, pool);
    if (stft)
        compare_spectra(stft, mix, loudest, rate, relations, &arena);
    bool done = stft && !arena.failed;
    sd_stft_destroy(stft);
    sd_arena_free(&arena);
    return done;
}
