#include "core/spatial/clustering.h"

#include "core/kernels/kernels.h"
#include "core/spatial/clustering_kernels.h"
#include "core/spatial/localisation.h"

#include <math.h>
#include <string.h>

/* Priors have a knot every so often. Microphones' own responses are divided out over the same width
 * as a room's modes vary. Above the last figure, speech has too little energy to show a direction.
 */
static const double KNOT_HZ = 600, EQUALISER_HZ = 30, DIRECTION_HZ = 5600;
/* A point counts half at this share of its bin's mean power, so that noise counts for little. */
static const float HALF_WEIGHT_SHARE = 0.1F;
/* Each frame's prior starts from this share of an even one, and B is loaded by a share of its
 * trace. */
static const float EVEN_PRIOR = 1e-3F;
static const double LOADING = 1e-4;

typedef struct {
    const sd_spectrogram *x;
    sd_variances *masks;
    int sources, channels;
    sd_bin_shape shape;
    size_t spans, span_bins, reach, direction_bins;
    sd_spectrogram z;
    float *levels, *weights; /* bins x channels; and a row for each bin */
    float complex *steering; /* sources x direction_bins x channels */
    sd_complex *covariances; /* bins x sources matrices */
    float *priors, *counts;  /* rows for each knot and source; and for both ends of each span */
    double *costs;           /* for each span */
    float *scratch;          /* for each thread */
} mixture;

static size_t source_rows(const mixture *run)
{
    return run->sources * run->shape.stride;
}

static size_t scratch_floats(const mixture *run)
{
    return 2 * source_rows(run) + 2 * run->channels * run->shape.stride;
}

static size_t span_end(const mixture *run, size_t span)
{
    return SD_MIN((span + 1) * run->span_bins, run->x->bins);
}

static void measure_span(void *context, size_t span, int)
{
    const mixture *run = context;
    for (size_t bin = span * run->span_bins; bin < span_end(run, span); bin++)
        for (int c = 0; c < run->channels; c++) {
            const float *row = sd_spectrogram_row(run->x, bin, c);
            run->levels[bin * run->channels + c] = (float)sd_dot(row, row, 2 * run->x->stride);
        }
}

static void normalise_span(void *context, size_t span, int)
{
    const mixture *run = context;
    size_t stride = run->shape.stride;
    for (size_t bin = span * run->span_bins; bin < span_end(run, span); bin++) {
        size_t first = bin - SD_MIN(bin, run->reach),
               end = SD_MIN(bin + run->reach + 1, run->x->bins);
        for (int c = 0; c < run->channels; c++) {
            float level = 1e-12F;
            for (size_t near = first; near < end; near++)
                level += run->levels[near * run->channels + c];
            level /= (float)((end - first) * run->x->frames);
            sd_kernels()->blend(sd_spectrogram_row(&run->z, bin, c), 0,
                                sd_spectrogram_row(run->x, bin, c), 1 / sqrtf(level), 2 * stride);
        }
        float *weights = run->weights + bin * stride;
        sd_clustering_kernels()->normalise(&run->shape, sd_spectrogram_row(&run->z, bin, 0),
                                           weights);
        for (size_t j = 0; j < stride; j++)
            weights[j] /= weights[j] + HALF_WEIGHT_SHARE * (float)run->channels;
    }
}

/* Scale does not matter to the density, so B gets unit trace. */
static void set_covariance(const mixture *run, size_t bin, int source, const sd_complex *scatter)
{
    int size = run->channels;
    sd_complex *covariance = run->covariances + (bin * run->sources + source) * size * size;
    double trace = 1e-30;
    for (int c = 0; c < size; c++)
        trace += creal(scatter[c * size + c]);
    for (int i = 0; i < size * size; i++)
        covariance[i] = scatter[i] / trace + (i % (size + 1) ? 0 : LOADING);
}

/* The direction at any bin, from its gains and its delays' step from bin to bin. */
static void steer(const mixture *run, int source, size_t bin, float complex *vector)
{
    const float complex *first = run->steering + source * run->direction_bins * run->channels;
    for (int c = 0; c < run->channels; c++)
        vector[c] = first[c] * cexpf(I * (float)bin * cargf(first[run->channels + c]));
}

static void start_span(void *context, size_t span, int thread)
{
    const mixture *run = context;
    const sd_clustering_kernels_table *kernels = sd_clustering_kernels();
    size_t stride = run->shape.stride;
    float *shares = run->scratch + thread * scratch_floats(run), *total = shares + source_rows(run);
    float *counts = run->counts + 2 * span * source_rows(run);
    memset(counts, 0, 2 * source_rows(run) * sizeof *counts);
    for (size_t bin = span * run->span_bins; bin < span_end(run, span); bin++) {
        const float *z = sd_spectrogram_row(&run->z, bin, 0);
        for (int n = 0; n < run->sources; n++) {
            float complex vector[STEMD_MAX_MICROPHONES];
            steer(run, n, bin, vector);
            kernels->watson(&run->shape, z, vector, SD_WATSON_CONCENTRATION, shares + n * stride);
        }
        sd_kernels()->combine(shares, stride, &(float){1}, 0, run->sources, stride, total);
        for (size_t j = 0; j < stride; j++)
            total[j] = run->weights[bin * stride + j] / total[j];
        for (int n = 0; n < run->sources; n++) {
            sd_complex scatter[SD_MATRIX_SIZE];
            sd_kernels()->multiply(shares + n * stride, shares + n * stride, total, stride);
            kernels->scatter(&run->shape, z, shares + n * stride, total + stride, scatter);
            set_covariance(run, bin, n, scatter);
        }
        for (size_t end = 0; end < 2; end++)
            sd_kernels()->blend(counts + end * source_rows(run), 1, shares, 1, source_rows(run));
    }
}

static void iterate_span(void *context, size_t span, int thread)
{
    const mixture *run = context;
    int size = run->channels;
    size_t rows = source_rows(run), stride = run->shape.stride;
    sd_complex whiteners[STEMD_MAX_SOURCES * SD_MATRIX_SIZE],
        scatter[STEMD_MAX_SOURCES * SD_MATRIX_SIZE];
    double determinants[STEMD_MAX_SOURCES];
    sd_cluster_bin task = {.shape = &run->shape,
                           .sources = run->sources,
                           .lower = run->priors + span * rows,
                           .upper = run->priors + (span + 1) * rows,
                           .whiteners = whiteners,
                           .determinants = determinants,
                           .posteriors = run->scratch + thread * scratch_floats(run),
                           .lower_counts = run->counts + 2 * span * rows,
                           .upper_counts = run->counts + (2 * span + 1) * rows,
                           .scatter = scatter};
    task.scratch = task.posteriors + rows;
    memset(task.lower_counts, 0, 2 * rows * sizeof(float));
    run->costs[span] = 0;
    for (size_t bin = span * run->span_bins; bin < span_end(run, span); bin++) {
        for (int n = 0; n < run->sources; n++) {
            sd_complex lower[SD_MATRIX_SIZE];
            sd_matrix_cholesky(size, run->covariances + (bin * run->sources + n) * size * size,
                               lower, whiteners + n * size * size);
            determinants[n] = 1;
            for (int c = 0; c < size; c++)
                determinants[n] *= sd_norm(lower[c * size + c]);
        }
        task.z = sd_spectrogram_row(&run->z, bin, 0);
        task.weights = run->weights + bin * stride;
        task.lower_share = 1 - ((float)(bin % run->span_bins) + 0.5F) / (float)run->span_bins;
        run->costs[span] += sd_clustering_kernels()->expect(&task);
        for (int n = 0; n < run->sources; n++) {
            memcpy(sd_variances_row(run->masks, n, bin), task.posteriors + n * stride,
                   stride * sizeof(float));
            set_covariance(run, bin, n, scatter + n * size * size);
        }
    }
}

/* A knot's counts come from the span below it and the span above. */
static void update_priors(const mixture *run)
{
    size_t rows = source_rows(run), stride = run->shape.stride;
    for (size_t knot = 0; knot <= run->spans; knot++) {
        float *priors = run->priors + knot * rows, *total = run->scratch;
        sd_kernels()->combine(run->counts + (2 * knot - (knot > 0)) * rows, rows, &(float){1}, 0,
                              knot > 0 && knot < run->spans ? 2 : 1, rows, priors);
        sd_kernels()->lift(priors, EVEN_PRIOR, 0, rows);
        sd_kernels()->combine(priors, stride, &(float){1}, 0, run->sources, stride, total);
        for (size_t at = 0; at < rows; at += stride)
            for (size_t j = 0; j < stride; j++)
                priors[at + j] /= total[j];
    }
}

static stemd_status fit(mixture *run, const sd_context *context, int iterations, sd_arena *arena)
{
    const sd_spectrogram *x = run->x;
    size_t vectors = run->sources * run->channels;
    float *valid = sd_arena_floats(arena, x->stride);
    run->shape = (sd_bin_shape){
        .channels = x->channels, .frames = x->frames, .stride = x->stride, .valid = valid};
    run->z = sd_spectrogram_alloc(arena, x->bins, x->frames, x->channels);
    run->levels = sd_arena_buffer(arena, x->bins * x->channels);
    run->weights = sd_arena_buffer(arena, x->bins * x->stride);
    run->steering = sd_arena_alloc(arena, vectors * run->direction_bins, sizeof(float complex));
    run->covariances = sd_arena_alloc(arena, x->bins * vectors * x->channels, sizeof(sd_complex));
    run->priors = sd_arena_buffer(arena, (run->spans + 1) * source_rows(run));
    run->counts = sd_arena_buffer(arena, 2 * run->spans * source_rows(run));
    run->costs = sd_arena_alloc(arena, run->spans, sizeof(double));
    run->scratch = sd_arena_buffer(arena, sd_pool_threads(context->pool) * scratch_floats(run));
    if (arena->failed)
        return sd_out_of_memory(context->error);
    sd_pool_run(context->pool, run->spans, measure_span, run);
    sd_pool_run(context->pool, run->spans, normalise_span, run);
    sd_spectrogram low = run->z;
    low.bins = run->direction_bins;
    if (!sd_localise(context->pool, &low, run->weights, run->sources, run->steering))
        return sd_out_of_memory(context->error);
    sd_pool_run(context->pool, run->spans, start_span, run);
    sd_new_phase(context);
    double before = INFINITY;
    for (int done = 0; done < iterations; done++) {
        SD_TRY(sd_progress(context, done, iterations));
        update_priors(run);
        sd_pool_run(context->pool, run->spans, iterate_span, run);
        for (size_t span = 1; span < run->spans; span++)
            run->costs[0] += run->costs[span];
        /* Near convergence the loading takes back what the M step gains. */
        if (run->costs[0] > before)
            break;
        SD_TRY(sd_log_cost(context, before = run->costs[0]));
    }
    return STEMD_OK;
}

stemd_status sd_cluster(const sd_context *context, const sd_spectrogram *x, double bin_hz,
                        int iterations, sd_variances *masks)
{
    assert(iterations > 0 && masks->bins == x->bins && masks->stride == x->stride);
    sd_arena arena = {};
    mixture run = {.x = x,
                   .masks = masks,
                   .sources = masks->sources,
                   .channels = x->channels,
                   .span_bins = (size_t)ceil(KNOT_HZ / bin_hz),
                   .reach = (size_t)(EQUALISER_HZ / bin_hz),
                   .direction_bins = SD_MIN((size_t)(DIRECTION_HZ / bin_hz), x->bins)};
    run.spans = (x->bins + run.span_bins - 1) / run.span_bins;
    stemd_status status = fit(&run, context, iterations, &arena);
    sd_arena_free(&arena);
    return status;
}
