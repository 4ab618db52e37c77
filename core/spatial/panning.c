#include "core/spatial/panning.h"

#include <math.h>
#include <string.h>

/* A symmetric 2 x 2 matrix. */
typedef struct {
    float left, right, cross;
} covariance;

typedef struct {
    const sd_network *network;
    const sd_signal *stereo;
    const sd_masks *masks;
    size_t bands, classes;
    covariance *directions; /* frames x bands: x x^H at unit trace */
    covariance covariances[STEMD_MAX_SOURCES];
    float inverse_determinant[STEMD_MAX_SOURCES];
    bool started;
    double sums[SD_CHUNKS][STEMD_MAX_SOURCES][3], costs[SD_CHUNKS];
    float complex *spectra; /* one for each thread */
    float *band_sums;       /* two rows for each thread */
    sd_masks filters[2][2]; /* [to][from]: each class's gains from one channel to another */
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
        float inverse = 1 / (run->masks->power[at] + 1e-20F), share = own[band] * inverse;
        run->directions[at] = (covariance){
            .left = share + blur, .right = 1 - share + blur, .cross = cross[band] * inverse};
    }
}

/* Fills each class's odds at one point, and 1 / (x^H R^-1 x). Returns the odds' sum. */
static float posterior_odds(const panner *run, const float *masks, covariance seen, float *odds,
                            float *inverse_distance)
{
    float total = 1e-30F;
    for (size_t n = 0; n < run->classes; n++) {
        const covariance *r = &run->covariances[n];
        float mask = masks[n * run->bands];
        inverse_distance[n] =
            1 / ((r->right * seen.left + r->left * seen.right - 2 * r->cross * seen.cross) *
                 run->inverse_determinant[n]);
        /* The first covariances come from the points that the network is surest of. */
        odds[n] = run->started ? mask * run->inverse_determinant[n] * inverse_distance[n] *
                                     inverse_distance[n]
                               : mask * mask * mask * mask;
        total += odds[n];
    }
    return total;
}

static void gather_chunk(void *context, size_t chunk, int)
{
    panner *run = context;
    size_t frame, end;
    double sums[STEMD_MAX_SOURCES][3] = {{}}, cost = 0;
    for (sd_chunk_range(run->masks->frames, chunk, &frame, &end); frame < end; frame++)
        for (size_t band = 0, at = frame * run->bands; band < run->bands; band++, at++) {
            float odds[STEMD_MAX_SOURCES], inverse_distance[STEMD_MAX_SOURCES],
                power = run->masks->power[at];
            /* Points below the block's mean power would hardly move the sums. */
            if (power < 1)
                continue;
            covariance seen = run->directions[at];
            float total =
                posterior_odds(run, run->masks->values + frame * run->classes * run->bands + band,
                               seen, odds, inverse_distance);
            cost -= power * logf(total);
            for (size_t n = 0; n < run->classes; n++) {
                float weight = power * inverse_distance[n] * odds[n] / (run->started ? total : 1);
                sums[n][0] += weight * seen.left;
                sums[n][1] += weight * seen.right;
                sums[n][2] += weight * seen.cross;
            }
        }
    memcpy(run->sums[chunk], sums, sizeof sums);
    run->costs[chunk] = cost;
}

static void set_covariance(panner *run, size_t n, const double sums[3])
{
    double trace = sums[0] + sums[1];
    covariance r = trace > 1e-20 ? (covariance){.left = (float)(sums[0] / trace),
                                                .right = (float)(sums[1] / trace),
                                                .cross = (float)(sums[2] / trace)}
                                 : (covariance){.left = 0.5F, .right = 0.5F, .cross = 0};
    run->covariances[n] = r;
    run->inverse_determinant[n] = 1 / (r.left * r.right - r.cross * r.cross);
}

/* Returns the cost before the update. */
static double update_covariances(panner *run, sd_pool *pool)
{
    double cost = 0, sums[STEMD_MAX_SOURCES][3] = {{}};
    sd_pool_run(pool, SD_CHUNKS, gather_chunk, run);
    for (int chunk = 0; chunk < SD_CHUNKS; chunk++) {
        cost += run->costs[chunk];
        for (size_t i = 0; i < 3 * run->classes; i++)
            sums[i / 3][i % 3] += run->sums[chunk][i / 3][i % 3];
    }
    for (size_t n = 0; n < run->classes; n++)
        set_covariance(run, n, sums[n]);
    run->started = true;
    return cost;
}

static void filter_frame(void *context, size_t frame, int)
{
    /* A point can hold several classes at once, which the posterior alone would deny. */
    const float prior_share = 0.3F;
    const panner *run = context;
    for (size_t band = 0, first = frame * run->classes * run->bands; band < run->bands;
         band++, first++) {
        float variance[STEMD_MAX_SOURCES], inverse_distance[STEMD_MAX_SOURCES];
        float total =
            posterior_odds(run, run->masks->values + first,
                           run->directions[frame * run->bands + band], variance, inverse_distance);
        covariance all = {};
        for (size_t n = 0; n < run->classes; n++) {
            variance[n] = (1 - prior_share) * variance[n] / total +
                          prior_share * run->masks->values[first + n * run->bands];
            all.left += variance[n] * run->covariances[n].left;
            all.right += variance[n] * run->covariances[n].right;
            all.cross += variance[n] * run->covariances[n].cross;
        }
        float inverse = 1 / (all.left * all.right - all.cross * all.cross);
        for (size_t n = 0, at = first; n < run->classes; n++, at += run->bands) {
            const covariance *r = &run->covariances[n];
            float gain = variance[n] * inverse;
            run->filters[0][0].values[at] = gain * (r->left * all.right - r->cross * all.cross);
            run->filters[0][1].values[at] = gain * (r->cross * all.left - r->left * all.cross);
            run->filters[1][0].values[at] = gain * (r->cross * all.right - r->right * all.cross);
            run->filters[1][1].values[at] = gain * (r->right * all.left - r->cross * all.cross);
        }
    }
}

/* Each channel of each image takes from both channels of the mix. */
static void apply_filters(const panner *run, const unsigned *classes, int count,
                          const sd_signal *images)
{
    sd_selection parts[2 * SD_MAX_SYNTHESISED];
    float *outputs[SD_MAX_SYNTHESISED];
    for (int out = 0; out < 2 * count; out++) {
        outputs[out] = images[out / 2].channel[out % 2];
        for (int from = 0; from < 2; from++)
            parts[from * 2 * count + out] = (sd_selection){.masks = &run->filters[out % 2][from],
                                                           .classes = classes[out / 2],
                                                           .input = from,
                                                           .output = out};
    }
    sd_masks_apply(run->network, run->stereo, parts, 4 * count, outputs);
}

static stemd_status fit(panner *run, const sd_context *context, int iterations, sd_arena *arena)
{
    size_t threads = sd_pool_threads(context->pool), frames = run->masks->frames;
    run->directions = (covariance *)sd_arena_buffer(arena, frames * run->bands *
                                                               sizeof(covariance) / sizeof(float));
    run->spectra = sd_arena_alloc(arena, threads * run->network->stft->bins, sizeof(float complex));
    run->band_sums = sd_arena_floats(arena, threads * 2 * run->bands);
    for (int i = 0; i < 4; i++)
        run->filters[i / 2][i % 2] = sd_masks_alloc(run->network, run->stereo->length, arena);
    if (arena->failed)
        return sd_out_of_memory(context->error);
    sd_pool_run(context->pool, frames, measure_frame, run);
    for (size_t n = 0; n < run->classes; n++)
        set_covariance(run, n, (const double[3]){});
    update_covariances(run, context->pool);
    sd_new_phase(context);
    for (int done = 0; done < iterations; done++) {
        SD_TRY(sd_progress(context, done, iterations));
        SD_TRY(sd_log_cost(context, update_covariances(run, context->pool)));
    }
    sd_pool_run(context->pool, frames, filter_frame, run);
    return STEMD_OK;
}

stemd_status sd_panning_filter(const sd_context *context, const sd_network *network,
                               const sd_signal *stereo, const sd_masks *masks, int iterations,
                               const unsigned *classes, int count, const sd_signal *images)
{
    assert(stereo->channels == 2 && 2 * count <= SD_MAX_SYNTHESISED);
    sd_arena arena = {};
    panner run = {.network = network,
                  .stereo = stereo,
                  .masks = masks,
                  .bands = network->model->bands,
                  .classes = network->model->info.stem_count};
    stemd_status status = fit(&run, context, iterations, &arena);
    if (!status)
        apply_filters(&run, classes, count, images);
    sd_arena_free(&arena);
    return status;
}
