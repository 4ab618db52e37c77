/* Single frames are mostly one source's, so each of some frames proposes its GCC-PHAT direction.
 * The proposals that together explain the most points are chosen greedily, and refined by a few
 * rounds of soft k-means. */
#include "core/spatial/localisation.h"

#include "core/kernels/kernels.h"
#include "core/spatial/clustering_kernels.h"
#include "core/spatial/direction.h"

#include <math.h>
#include <string.h>

enum {
    FRAMES = 128,
    FRAMES_PER_PROPOSAL = 2,
    PROPOSALS = FRAMES / FRAMES_PER_PROPOSAL,
    ROUNDS = 3
};

typedef struct {
    int sources, channels;
    size_t bins, points;
    sd_bin_shape shape;
    sd_spectrogram z; /* of the sampled frames */
    float *weights;
    float complex *proposals, *steering; /* each direction is bins x channels */
    float *densities;                    /* bins x FRAMES, for each proposal */
    float *best;                         /* of the chosen ones' densities */
    double scores[PROPOSALS];
    sd_direction_finder *finders; /* for each thread, as are the columns */
    float complex *columns;
} search;

/* The frame with the most weight in each of FRAMES equal spans. */
static void sample_frames(search *run, const sd_spectrogram *z, const float *weights, float *totals)
{
    for (size_t bin = 0; bin < z->bins; bin++)
        sd_kernels()->blend(totals, bin ? 1 : 0, weights + bin * z->stride, 1, z->stride);
    size_t frames[FRAMES];
    for (size_t j = 0; j < FRAMES; j++) {
        frames[j] = j * z->frames / FRAMES;
        for (size_t frame = frames[j]; frame < (j + 1) * z->frames / FRAMES; frame++)
            frames[j] = totals[frame] > totals[frames[j]] ? frame : frames[j];
    }
    for (size_t bin = 0; bin < z->bins; bin++)
        for (size_t j = 0; j < FRAMES; j++) {
            run->weights[bin * FRAMES + j] = weights[bin * z->stride + frames[j]];
            for (int row = 0; row < 2 * z->channels; row++)
                sd_spectrogram_row(&run->z, bin, 0)[row * FRAMES + j] =
                    sd_spectrogram_row(z, bin, 0)[row * z->stride + frames[j]];
        }
}

static float complex *direction_at(const search *run, float complex *directions, size_t index)
{
    return directions + index * run->bins * run->channels;
}

static void fit_direction(const search *run, int thread, float complex *direction, float *densities)
{
    sd_fit_steering_vector(&run->finders[thread], direction_at(run, run->columns, thread),
                           run->channels, direction);
    for (size_t bin = 0; bin < run->bins; bin++)
        sd_clustering_kernels()->watson(&run->shape, sd_spectrogram_row(&run->z, bin, 0),
                                        direction + bin * run->channels, SD_WATSON_CONCENTRATION,
                                        densities + bin * FRAMES);
}

static void propose(void *context, size_t index, int thread)
{
    const search *run = context;
    float complex *columns = direction_at(run, run->columns, thread);
    size_t frame = index * FRAMES_PER_PROPOSAL;
    for (size_t bin = 0; bin < run->bins; bin++)
        for (int c = 0; c < run->channels; c++) {
            const float *re = sd_spectrogram_row(&run->z, bin, c) + frame;
            *columns++ = sqrtf(run->weights[bin * FRAMES + frame]) * (re[0] + I * re[FRAMES]);
        }
    fit_direction(run, thread, direction_at(run, run->proposals, index),
                  run->densities + index * run->points);
}

static void score(void *context, size_t index, int)
{
    search *run = context;
    const float *densities = run->densities + index * run->points;
    float sums[FRAMES] = {};
    for (size_t at = 0; at < run->points; at += FRAMES)
        for (size_t j = 0; j < FRAMES; j++)
            sums[j] += run->weights[at + j] * SD_MAX(densities[at + j], run->best[at + j]);
    run->scores[index] = 0;
    for (size_t j = 0; j < FRAMES; j++)
        run->scores[index] += sums[j];
}

/* Each choice is made twice, since the first ones did not know of the later. */
static void choose(search *run, sd_pool *pool, size_t *chosen)
{
    for (int turn = 0; turn < 2 * run->sources; turn++) {
        int slot = turn % run->sources;
        memset(run->best, 0, run->points * sizeof *run->best);
        for (int n = 0; n < SD_MIN(turn, run->sources); n++)
            for (size_t i = 0; n != slot && i < run->points; i++)
                run->best[i] = SD_MAX(run->best[i], run->densities[chosen[n] * run->points + i]);
        sd_pool_run(pool, PROPOSALS, score, run);
        chosen[slot] = 0;
        for (size_t index = 1; index < PROPOSALS; index++)
            chosen[slot] = run->scores[index] > run->scores[chosen[slot]] ? index : chosen[slot];
    }
}

/* Refits one direction to the principal component of the points that are its own. run->best holds
 * the sum of all chosen densities. */
static void refine(void *context, size_t source, int thread)
{
    const search *run = context;
    float *densities = run->densities + source * run->points;
    float complex *columns = direction_at(run, run->columns, thread);
    for (size_t bin = 0; bin < run->bins; bin++) {
        float weights[FRAMES], scratch[2 * STEMD_MAX_MICROPHONES * FRAMES];
        for (size_t j = 0, at = bin * FRAMES; j < FRAMES; j++, at++)
            weights[j] = run->weights[at] * densities[at] * densities[at] / run->best[at];
        sd_complex covariance[SD_MATRIX_SIZE], vectors[SD_MATRIX_SIZE];
        double values[STEMD_MAX_MICROPHONES];
        sd_clustering_kernels()->scatter(&run->shape, sd_spectrogram_row(&run->z, bin, 0), weights,
                                         scratch, covariance);
        sd_matrix_eigen(run->channels, covariance, values, vectors);
        for (int c = 0; c < run->channels; c++)
            *columns++ = (float complex)(sqrt(fmax(values[0], 0)) * conj(vectors[c]));
    }
    fit_direction(run, thread, direction_at(run, run->steering, source), densities);
}

static void find_directions(search *run, sd_pool *pool, float *spare)
{
    size_t chosen[STEMD_MAX_SOURCES] = {};
    sd_pool_run(pool, PROPOSALS, propose, run);
    choose(run, pool, chosen);
    /* Two sources may have chosen one proposal, so each gets a copy of its densities. */
    for (int n = 0; n < run->sources; n++)
        memcpy(spare + n * run->points, run->densities + chosen[n] * run->points,
               run->points * sizeof *spare);
    run->densities = spare;
    for (int round = 0; round < ROUNDS; round++) {
        sd_kernels()->combine(spare, run->points, &(float){1}, 0, run->sources, run->points,
                              run->best);
        sd_pool_run(pool, run->sources, refine, run);
    }
}

bool sd_localise(sd_pool *pool, const sd_spectrogram *z, const float *weights, int sources,
                 float complex *steering)
{
    assert(sources <= STEMD_MAX_SOURCES && z->bins > 1);
    sd_arena arena = {};
    size_t threads = sd_pool_threads(pool), points = z->bins * FRAMES,
           vector = z->bins * z->channels;
    search run = {.sources = sources,
                  .channels = z->channels,
                  .bins = z->bins,
                  .points = points,
                  .shape = {.channels = z->channels, .frames = FRAMES, .stride = FRAMES},
                  .z = sd_spectrogram_alloc(&arena, z->bins, FRAMES, z->channels),
                  .weights = sd_arena_buffer(&arena, points),
                  .proposals = (float complex *)sd_arena_buffer(&arena, 2 * PROPOSALS * vector),
                  .steering = steering,
                  .densities = sd_arena_buffer(&arena, PROPOSALS * points),
                  .best = sd_arena_buffer(&arena, points),
                  .finders = sd_arena_alloc(&arena, threads, sizeof *run.finders),
                  .columns = (float complex *)sd_arena_buffer(&arena, 2 * threads * vector)};
    float *totals = sd_arena_buffer(&arena, z->stride);
    float *spare = sd_arena_buffer(&arena, sources * points);
    sd_fft *fft = sd_fft_create(sd_direction_fft_size(z->bins));
    for (size_t thread = 0; run.finders && thread < threads; thread++)
        run.finders[thread] =
            sd_direction_finder_alloc(fft, sd_direction_fft_size(z->bins), z->bins, &arena);
    bool ready = fft && !arena.failed;
    if (ready) {
        sample_frames(&run, z, weights, totals);
        find_directions(&run, pool, spare);
    }
    sd_fft_destroy(fft);
    sd_arena_free(&arena);
    return ready;
}
