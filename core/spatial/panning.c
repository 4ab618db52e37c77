#include "core/spatial/panning.h"

#include <math.h>
#include <string.h>

enum { ITERATIONS = 6 };

/* A symmetric 2 x 2 matrix. */
typedef struct {
    float left, right, cross;
} place;

typedef struct {
    const sd_network *network;
    const sd_signal *stereo;
    const sd_hearing *hearing;
    size_t bands, classes;
    place *directions; /* frames x bands: x x^H at unit trace */
    place stage[STEMD_MAX_SOURCES];
    float inverse_determinant[STEMD_MAX_SOURCES];
    bool started;
    double sums[SD_CHUNKS][STEMD_MAX_SOURCES][3], costs[SD_CHUNKS];
    float complex *spectra; /* one for each thread */
    float *band_sums;       /* two rows for each thread */
    sd_hearing (*filters)[2];
} panner;

static void measure_frame(void *context, size_t frame, int thread)
{
    /* No source is taken to be narrower than this, or small errors would rule classes out. */
    const float blur = 0.002F;
    const panner *run = context;
    const sd_stft *stft = run->network->stft;
    float complex *left = run->spectra + thread * stft->bins;
    float *own = run->band_sums + 2 * run->bands * thread, *cross = own + run->bands;
    memcpy(left, sd_stft_frame(stft, run->stereo->channel[0], run->stereo->length, frame, thread),
           stft->bins * sizeof *left);
    const float complex *right =
        sd_stft_frame(stft, run->stereo->channel[1], run->stereo->length, frame, thread);
    memset(own, 0, 2 * run->bands * sizeof *own);
    sd_model_band_sums(run->network->model, left, left, stft->bins, own);
    sd_model_band_sums(run->network->model, left, right, stft->bins, cross);
    for (size_t band = 0, at = frame * run->bands; band < run->bands; band++, at++) {
        float inverse = 1 / (run->hearing->power[at] + 1e-20F), share = own[band] * inverse;
        run->directions[at] = (place){share + blur, 1 - share + blur, cross[band] * inverse};
    }
}

/* Fills each class's odds at one point, and 1 / (x^H R^-1 x). Returns the odds' sum. */
static float judge_point(const panner *run, const float *masks, place seen, float *odds,
                         float *nearness)
{
    float total = 1e-30F;
    for (size_t n = 0; n < run->classes; n++) {
        const place *r = &run->stage[n];
        float mask = masks[n * run->bands];
        nearness[n] =
            1 / ((r->right * seen.left + r->left * seen.right - 2 * r->cross * seen.cross) *
                 run->inverse_determinant[n]);
        /* The first places come from the points that the network is surest of. */
        odds[n] = run->started ? mask * run->inverse_determinant[n] * nearness[n] * nearness[n]
                               : mask * mask * mask * mask;
        total += odds[n];
    }
    return total;
}

static void gather_chunk(void *context, size_t chunk, int thread)
{
    (void)thread;
    panner *run = context;
    size_t frame, end;
    double sums[STEMD_MAX_SOURCES][3] = {{0}}, cost = 0;
    for (sd_chunk_range(run->hearing->frames, chunk, &frame, &end); frame < end; frame++)
        for (size_t band = 0, at = frame * run->bands; band < run->bands; band++, at++) {
            float odds[STEMD_MAX_SOURCES], nearness[STEMD_MAX_SOURCES],
                power = run->hearing->power[at];
            /* Points below the block's mean power would hardly move the sums. */
            if (power < 1)
                continue;
            place seen = run->directions[at];
            float total =
                judge_point(run, run->hearing->masks + frame * run->classes * run->bands + band,
                            seen, odds, nearness);
            cost -= power * logf(total);
            for (size_t n = 0; n < run->classes; n++) {
                float weight = power * nearness[n] * odds[n] / (run->started ? total : 1);
                sums[n][0] += weight * seen.left;
                sums[n][1] += weight * seen.right;
                sums[n][2] += weight * seen.cross;
            }
        }
    memcpy(run->sums[chunk], sums, sizeof sums);
    run->costs[chunk] = cost;
}

static void set_place(panner *run, size_t n, const double sums[3])
{
    double trace = sums[0] + sums[1];
    place r = trace > 1e-20 ? (place){(float)(sums[0] / trace), (float)(sums[1] / trace),
                                      (float)(sums[2] / trace)}
                            : (place){0.5F, 0.5F, 0};
    run->stage[n] = r;
    run->inverse_determinant[n] = 1 / (r.left * r.right - r.cross * r.cross);
}

/* Returns the cost before the update. */
static double update_stage(panner *run, sd_pool *pool)
{
    double cost = 0, sums[STEMD_MAX_SOURCES][3] = {{0}};
    sd_pool_run(pool, SD_CHUNKS, gather_chunk, run);
    for (int chunk = 0; chunk < SD_CHUNKS; chunk++) {
        cost += run->costs[chunk];
        for (size_t i = 0; i < 3 * run->classes; i++)
            sums[i / 3][i % 3] += run->sums[chunk][i / 3][i % 3];
    }
    for (size_t n = 0; n < run->classes; n++)
        set_place(run, n, sums[n]);
    run->started = true;
    return cost;
}

static void filter_frame(void *context, size_t frame, int thread)
{
    (void)thread;
    /* A point can hold several classes at once, which the posterior alone would deny. */
    const float prior_share = 0.3F;
    const panner *run = context;
    for (size_t band = 0, first = frame * run->classes * run->bands; band < run->bands;
         band++, first++) {
        float variance[STEMD_MAX_SOURCES], nearness[STEMD_MAX_SOURCES];
        float total = judge_point(run, run->hearing->masks + first,
                                  run->directions[frame * run->bands + band], variance, nearness);
        place all = {0};
        for (size_t n = 0; n < run->classes; n++) {
            variance[n] = (1 - prior_share) * variance[n] / total +
                          prior_share * run->hearing->masks[first + n * run->bands];
            all.left += variance[n] * run->stage[n].left;
            all.right += variance[n] * run->stage[n].right;
            all.cross += variance[n] * run->stage[n].cross;
        }
        float inverse = 1 / (all.left * all.right - all.cross * all.cross);
        for (size_t n = 0, at = first; n < run->classes; n++, at += run->bands) {
            const place *r = &run->stage[n];
            float gain = variance[n] * inverse;
            run->filters[0][0].masks[at] = gain * (r->left * all.right - r->cross * all.cross);
            run->filters[0][1].masks[at] = gain * (r->cross * all.left - r->left * all.cross);
            run->filters[1][0].masks[at] = gain * (r->cross * all.right - r->right * all.cross);
            run->filters[1][1].masks[at] = gain * (r->right * all.left - r->cross * all.cross);
        }
    }
}

stemd_status sd_panning_filters(sd_job *job, const sd_network *network, const sd_signal *stereo,
                                const sd_hearing *hearing, sd_hearing filters[2][2],
                                sd_arena *arena)
{
    size_t bands = network->model->bands, threads = sd_pool_threads(job->pool);
    panner run = {
        network,
        stereo,
        hearing,
        bands,
        network->model->info.stem_count,
        (place *)sd_arena_buffer(arena, hearing->frames * bands * sizeof(place) / sizeof(float)),
        .spectra = sd_arena_alloc(arena, threads * network->stft->bins, sizeof(float complex)),
        .band_sums = sd_arena_floats(arena, threads * 2 * bands),
        .filters = filters};
    for (int i = 0; i < 4; i++)
        filters[i / 2][i % 2] = sd_hearing_alloc(network, stereo->length, arena);
    if (arena->failed)
        return sd_out_of_memory(job->error);
    SD_TRY(sd_job_advance(job, "panning", 0.02));
    sd_pool_run(job->pool, hearing->frames, measure_frame, &run);
    for (size_t n = 0; n < run.classes; n++)
        set_place(&run, n, (const double[3]){0});
    update_stage(&run, job->pool);
    sd_job_new_phase(job);
    for (int done = 0; done < ITERATIONS; done++) {
        SD_TRY(sd_job_advance(job, "panning", 0.01));
        SD_TRY(sd_job_log_cost(job, update_stage(&run, job->pool)));
    }
    sd_pool_run(job->pool, hearing->frames, filter_frame, &run);
    return STEMD_OK;
}
