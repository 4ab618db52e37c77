#include "core/spatial/full_rank.h"

#include "core/kernels/kernels.h"
#include "core/spatial/full_rank_kernels.h"

#include <string.h>

/* The noise is 20 dB above the demixer's, for these inverses are in single precision. Diagonal
 * loading keeps a normalised R regular. */
static const double NOISE_RISE = 100, LOADING = 1e-7;

/* Modelled variances, numerators and denominators, for each source and a tile of bins. */
static size_t scratch_floats(const sd_full_rank *model)
{
    return 3 * (size_t)model->variances.sources * SD_TILE_BINS * model->variances.stride;
}

static sd_complex *covariance_of(const sd_full_rank *model, size_t bin, int source)
{
    size_t size = model->demixer->x.channels;
    return model->covariances + (bin * model->variances.sources + source) * size * size;
}

void sd_full_rank_init(sd_full_rank *model, const sd_demixer *demixer, int sources, sd_arena *arena)
{
    const sd_spectrogram *x = &demixer->x;
    *model = (sd_full_rank){.demixer = demixer,
                            .variances = sd_variances_alloc(x, sources, demixer->pool, arena),
                            .covariances =
                                sd_arena_alloc(arena, x->bins * sources * x->channels * x->channels,
                                               sizeof(sd_complex))};
    model->scratch = sd_arena_floats(arena, sd_pool_threads(demixer->pool) * scratch_floats(model));
    for (size_t bin = 0; !arena->failed && bin < x->bins; bin++)
        for (int n = 0; n < sources; n++)
            sd_matrix_identity(x->channels, covariance_of(model, bin, n));
}

static void normalise(int size, sd_complex *r, double loading)
{
    double trace = 1e-100;
    for (int a = 0; a < size; a++)
        trace += creal(r[a * size + a]);
    for (int i = 0; i < size * size; i++)
        r[i] = r[i] * (size / trace) + (i % (size + 1) ? 0 : loading);
}

void sd_full_rank_normalise(sd_full_rank *model)
{
    for (size_t bin = 0; bin < model->variances.bins; bin++)
        for (int n = 0; n < model->variances.sources; n++)
            normalise(model->demixer->x.channels, covariance_of(model, bin, n), LOADING);
}

typedef struct {
    const sd_full_rank *model;
    int source;
    const sd_spectrogram *image;
} filtering;

static void follow_chunk(void *context, size_t chunk, int)
{
    const double loading = 1e-3; /* a demixer's image has rank one, which EM would never leave */
    const filtering *run = context;
    size_t bin, end, stride = run->image->stride;
    int size = run->image->channels;
    for (sd_chunk_range(run->image->bins, chunk, &bin, &end); bin < end; bin++) {
        const float *image = sd_spectrogram_row(run->image, bin, 0);
        float *variance = sd_variances_row(&run->model->variances, run->source, bin);
        sd_complex *r = covariance_of(run->model, bin, run->source);
        sd_demix_kernels()->correlate(&run->model->demixer->shape, image, image, r);
        normalise(size, r, loading);
        memset(variance, 0, stride * sizeof *variance);
        for (const float *row = image; row < image + 2 * size * stride; row += stride)
            sd_kernels()->multiply_add(variance, row, row, stride);
        sd_kernels()->blend(variance, 0, variance, 1 / (float)size, stride);
    }
}

void sd_full_rank_follow_image(sd_full_rank *model, int source, const sd_spectrogram *image)
{
    sd_pool_run(model->demixer->pool, SD_CHUNKS, follow_chunk,
                &(filtering){.model = model, .source = source, .image = image});
}

void sd_full_rank_follow_demixer(sd_full_rank *model)
{
    const double leak = 0.02; /* of the other directions, since R of rank one would stay so */
    int size = model->demixer->x.channels;
    for (size_t bin = 0; bin < model->variances.bins; bin++) {
        sd_complex mixing[SD_MATRIX_SIZE];
        sd_matrix_invert(size, sd_demixer_matrix(model->demixer, bin), mixing);
        for (int n = 0; n < model->variances.sources; n++)
            for (int i = 0; i < size * size; i++) {
                sd_complex *entry = covariance_of(model, bin, n) + i;
                *entry = 0;
                for (int k = 0; k < size; k++)
                    *entry += (k == n % size ? 1 : leak) *
                              sd_inner(mixing[i / size * size + k], mixing[i % size * size + k]);
            }
    }
    sd_full_rank_normalise(model);
}

static sd_full_rank_bin describe_bin(const sd_full_rank *model, size_t bin)
{
    const sd_demixer *demixer = model->demixer;
    sd_full_rank_bin described = {.shape = demixer->shape,
                                  .sources = model->variances.sources,
                                  .noise = NOISE_RISE * demixer->noise[bin],
                                  .x = sd_spectrogram_row(&demixer->x, bin, 0),
                                  .variances = sd_variances_row(&model->variances, 0, bin),
                                  .covariances = covariance_of(model, bin, 0)};
    described.shape.source_stride = model->variances.bins * model->variances.stride;
    return described;
}

/* matrix = factor^H matrix factor */
static void congruence(int size, const sd_complex *factor, sd_complex *matrix)
{
    sd_complex adjoint[SD_MATRIX_SIZE];
    sd_matrix_adjoint(size, factor, adjoint);
    sd_matrix_multiply(size, adjoint, matrix, matrix);
    sd_matrix_multiply(size, matrix, factor, matrix);
}

/* EM's mean of the source's posterior covariance over its variance, rearranged. */
static void update_by_em(int size, sd_complex *r, sd_complex *numerator_sum,
                         const sd_complex *denominator_sum, size_t frames)
{
    for (int i = 0; i < size * size; i++)
        numerator_sum[i] = (numerator_sum[i] - denominator_sum[i]) / (double)frames;
    congruence(size, r, numerator_sum);
    for (int i = 0; i < size * size; i++)
        numerator_sum[i] += r[i];
}

/* Solves the Riccati equation R' D R' = R N R, for the sums N and D. With D = L L^H, L^H R' L is
 * the square root of (R L)^H N R L. */
static void update_by_riccati(int size, sd_complex *r, sd_complex *numerator_sum,
                              const sd_complex *denominator_sum)
{
    sd_complex factor[SD_MATRIX_SIZE], inverse[SD_MATRIX_SIZE];
    sd_matrix_cholesky(size, denominator_sum, factor, inverse);
    sd_matrix_multiply(size, r, factor, factor);
    congruence(size, factor, numerator_sum);
    sd_matrix_root(size, numerator_sum, numerator_sum);
    congruence(size, inverse, numerator_sum);
}

static void update_covariances(sd_full_rank *model, sd_full_rank_bin described, size_t bin,
                               bool by_em)
{
    int size = described.shape.channels;
    sd_complex numerator_sums[STEMD_MAX_SOURCES * SD_MATRIX_SIZE],
        denominator_sums[STEMD_MAX_SOURCES * SD_MATRIX_SIZE];
    described.numerator_sum = numerator_sums;
    described.denominator_sum = denominator_sums;
    sd_full_rank_kernels()->evaluate(&described);
    for (int n = 0; n < described.sources; n++) {
        sd_complex *r = covariance_of(model, bin, n), *next = numerator_sums + n * size * size;
        if (by_em)
            update_by_em(size, r, next, denominator_sums + n * size * size, described.shape.frames);
        else
            update_by_riccati(size, r, next, denominator_sums + n * size * size);
        /* Rounding must not be left to build up a part that is not Hermitian. */
        for (int i = 0; i < size * size; i++)
            r[i] = (next[i] + conj(next[i % size * size + i / size])) / 2;
    }
}

typedef struct {
    sd_full_rank *model;
    sd_nmf *nmf;
    bool learns_covariances;
    double costs[SD_CHUNKS];
} sweep;

static void sweep_given(void *context, size_t chunk, int)
{
    sweep *run = context;
    size_t bin, end;
    for (sd_chunk_range(run->model->variances.bins, chunk, &bin, &end); bin < end; bin++) {
        sd_full_rank_bin described = describe_bin(run->model, bin);
        update_covariances(run->model, described, bin, true);
        run->costs[chunk] += sd_full_rank_kernels()->evaluate(&described);
    }
}

/* Each iteration updates R, then each variance by the multiplicative rule. */
static void sweep_free(void *context, size_t chunk, int thread)
{
    sweep *run = context;
    const sd_variances *variances = &run->model->variances;
    size_t bin, end, stride = variances->stride, count = variances->sources * stride;
    float *own = run->model->scratch + thread * scratch_floats(run->model);
    for (sd_chunk_range(variances->bins, chunk, &bin, &end); bin < end; bin++) {
        sd_full_rank_bin described = describe_bin(run->model, bin);
        update_covariances(run->model, described, bin, true);
        for (int n = 0; n < variances->sources; n++)
            memcpy(own + n * stride, sd_variances_row(variances, n, bin), stride * sizeof *own);
        described.shape.source_stride = stride;
        described.variances = own;
        described.numerator = own + count;
        described.denominator = own + 2 * count;
        run->costs[chunk] += sd_full_rank_kernels()->evaluate(&described);
        for (int n = 0; n < variances->sources; n++)
            sd_source_kernels()->nmf_update(
                sd_variances_row(variances, n, bin), described.numerator + n * stride,
                described.denominator + n * stride, 0.5F, variances->frames);
    }
}

/* Fills the tile's numerators and denominators from the NMF as it stands. Returns the cost. */
static double evaluate_tile(const sweep *run, const sd_tile *tile, bool learn_first)
{
    int sources = run->nmf->sources;
    double cost = 0;
    for (int n = 0; n < sources; n++)
        sd_nmf_rows(run->nmf, n, tile, sd_tile_rows(tile, tile->scratch, n));
    for (size_t b = 0; b < tile->bins; b++) {
        sd_full_rank_bin described = describe_bin(run->model, tile->first_bin + b);
        float *modelled = tile->scratch + b * tile->stride;
        described.shape.source_stride = SD_TILE_BINS * tile->stride;
        described.variances = modelled;
        if (learn_first)
            update_covariances(run->model, described, tile->first_bin + b, false);
        described.numerator = sd_tile_rows(tile, modelled, sources);
        described.denominator = sd_tile_rows(tile, modelled, 2 * sources);
        cost += sd_full_rank_kernels()->evaluate(&described);
    }
    return cost;
}

static void sweep_low_rank(void *context, size_t chunk, int thread)
{
    sweep *run = context;
    const sd_variances *variances = &run->model->variances;
    int sources = variances->sources;
    sd_tile tile = {.stride = variances->stride,
                    .chunk = (int)chunk,
                    .scratch = run->model->scratch + thread * scratch_floats(run->model)};
    float *numerators = sd_tile_rows(&tile, tile.scratch, sources),
          *denominators = sd_tile_rows(&tile, numerators, sources);
    while (sd_next_tile(&tile, variances->bins)) {
        run->costs[chunk] += evaluate_tile(run, &tile, run->learns_covariances);
        for (int n = 0; n < sources; n++) {
            /* The Wiener filter uses the variances whose cost was logged. */
            memcpy(sd_variances_row(variances, n, tile.first_bin),
                   sd_tile_rows(&tile, tile.scratch, n), tile.bins * tile.stride * sizeof(float));
            sd_nmf_update_basis(run->nmf, n, &tile, sd_tile_rows(&tile, numerators, n),
                                sd_tile_rows(&tile, denominators, n));
        }
        evaluate_tile(run, &tile, false);
        for (int n = 0; n < sources; n++)
            sd_nmf_gather(run->nmf, n, &tile, sd_tile_rows(&tile, numerators, n),
                          sd_tile_rows(&tile, denominators, n));
    }
}

stemd_status sd_full_rank_iterate(sd_full_rank *model, const sd_context *context,
                                  sd_variance_model kind, sd_nmf *nmf, int iterations)
{
    static const sd_task sweeps[] = {[SD_FIXED_VARIANCES] = sweep_given,
                                     [SD_FREE_VARIANCES] = sweep_free,
                                     [SD_LOW_RANK_VARIANCES] = sweep_low_rank};
    assert((kind == SD_LOW_RANK_VARIANCES) == (nmf != nullptr));
    sd_new_phase(context);
    /* An NMF iteration updates bases, activations, then R; each sweep ends one and starts the next.
     */
    for (int done = nmf ? -1 : 0; done < iterations; done++) {
        SD_TRY(sd_progress(context, done + 1, iterations + 1));
        sweep run = {.model = model, .nmf = nmf, .learns_covariances = done >= 0};
        sd_pool_run(context->pool, SD_CHUNKS, sweeps[kind], &run);
        if (nmf)
            sd_nmf_update_activations(nmf);
        for (int chunk = 1; chunk < SD_CHUNKS; chunk++)
            run.costs[0] += run.costs[chunk];
        if (done >= 0)
            SD_TRY(sd_log_cost(context, run.costs[0]));
    }
    return STEMD_OK;
}

static void filter_chunk(void *context, size_t chunk, int)
{
    const filtering *run = context;
    size_t bin, end;
    for (sd_chunk_range(run->image->bins, chunk, &bin, &end); bin < end; bin++) {
        sd_full_rank_bin described = describe_bin(run->model, bin);
        described.image = sd_spectrogram_row(run->image, bin, 0);
        described.imaged = run->source;
        sd_full_rank_kernels()->evaluate(&described);
    }
}

void sd_full_rank_image(const void *model, int source, sd_spectrogram *out)
{
    filtering run = {.model = model, .source = source, .image = out};
    sd_pool_run(run.model->demixer->pool, SD_CHUNKS, filter_chunk, &run);
}
