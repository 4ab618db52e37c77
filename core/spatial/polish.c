#include "core/spatial/polish.h"

#include "core/kernels/kernels.h"
#include "core/source/sparse.h"
#include "core/spatial/polish_kernels.h"

#include <math.h>
#include <string.h>

/* Filtering is by overlap-save: each piece of `taps` samples, with half that on either side, is one
 * FFT of twice the taps. Filters are stored with lag 0 first and negative lags last. */
enum { MOST_PARTS = 4 }; /* threads that can share the analysis; each needs sums of its own */

/* Floors in the preconditioner: on the fine spectrum relative to its local mean, and on the
 * curvature for each frame. Without them, empty frequencies would get huge steps. */
static const float LEAST_PEAKINESS = 0.01F, LEAST_CURVATURE = 1e-3F;
/* The line search minimises a loose upper bound, so going past its minimum does better. */
static const double OVER_RELAXATION = 1.3;
static const double MOST_MOMENTUM = 2;
/* Nats for each sample. Two iterations that together gain less end the phase early. */
static const double LEAST_GAIN = 0.005;

typedef struct {
    float *gradient, *scaled, *direction; /* `scaled` is the preconditioned gradient */
    double size, along_last;              /* the gradient times that, and times the one before */
} filter;

typedef struct {
    float *samples, *spectrum, *curvature;
} scratch;

typedef struct {
    sd_signal *signal;
    int sources;
    size_t taps, stride, piece_count, parts;
    sd_pool *pool;
    sd_fft *piece_fft, *filter_fft;
    sd_sparse sparse;
    sd_signal change; /* the cost's gradient, and then the direction applied to the outputs */
    float *taper;
    float *pieces;                /* piece_count x sources spectra of the outputs */
    float *powers, *correlations; /* summed over the pieces of each part */
    sd_signal peakiness;   /* each output's power at each fine frequency, over the mean nearby */
    float *filter_spectra; /* of the directions */
    filter filters[STEMD_MAX_MICROPHONES * STEMD_MAX_MICROPHONES]; /* to output n from output m */
    double gradient_size[STEMD_MAX_MICROPHONES];
    float momentum[STEMD_MAX_MICROPHONES];
    scratch *scratch; /* for each thread */
} polisher;

static float *spectrum_at(const polisher *run, float *spectra, size_t index)
{
    return spectra + 2 * index * run->stride;
}

static void transform(const polisher *run, float *samples, float *spectrum)
{
    float complex *bins = (float complex *)spectrum;
    sd_fft_forward(run->piece_fft, samples, bins);
    memset(bins + run->taps + 1, 0, (run->stride - run->taps - 1) * sizeof *bins);
}

static void transform_piece(const polisher *run, const float *signal, size_t piece, size_t margin,
                            float *samples, float *spectrum)
{
    size_t start = piece * run->taps;
    size_t from = start - SD_MIN(margin, start),
           to = SD_MIN(start + run->taps + margin, run->signal->length);
    size_t before = from + run->taps / 2 - start, after = before + to - from;
    memset(samples, 0, before * sizeof(float));
    memcpy(samples + before, signal + from, (to - from) * sizeof(float));
    memset(samples + after, 0, (2 * run->taps - after) * sizeof(float));
    transform(run, samples, spectrum);
}

/* Transforms the outputs, and correlates the cost's gradient with them, over one run of pieces. */
static void analyse_part(void *context, size_t part, int thread)
{
    const polisher *run = context;
    const scratch *own = &run->scratch[thread];
    size_t sources = run->sources, first = part * run->piece_count / run->parts;
    float *powers = run->powers + part * sources * (run->stride / 2);
    memset(powers, 0, sources * (run->stride / 2) * sizeof *powers);
    for (size_t piece = first; piece < (part + 1) * run->piece_count / run->parts; piece++) {
        float *outputs = spectrum_at(run, run->pieces, piece * sources);
        for (size_t m = 0; m < sources; m++) {
            float *spectrum = spectrum_at(run, outputs, m);
            transform_piece(run, run->signal->channel[m], piece, run->taps / 2, own->samples,
                            spectrum);
            sd_polish_kernels()->add_paired_powers(powers + m * (run->stride / 2), spectrum,
                                                   run->stride / 2);
        }
        for (size_t n = 0; n < sources; n++) {
            transform_piece(run, run->change.channel[n], piece, 0, own->samples, own->spectrum);
            sd_polish_kernels()->correlate(
                spectrum_at(run, run->correlations, (part * sources + n) * sources), piece > first,
                own->spectrum, outputs, run->sources, run->stride);
        }
    }
}

/* out = the sum of `terms` rows that start `step` apart. */
static void add_up(const float *rows, size_t step, size_t terms, size_t count, float *out)
{
    sd_kernels()->combine(rows, step, &(float){1}, 0, (int)terms, count, out);
}

static void measure_peakiness(void *context, size_t source, int thread)
{
    const polisher *run = context;
    size_t bins = run->taps / 2 + 1, reach = SD_MAX(run->taps / run->sparse.stft->size, 1);
    /* The powers have silence on both sides, so that every bin has all its neighbours. */
    float *power = run->scratch[thread].spectrum + reach,
          *peakiness = run->peakiness.channel[source];
    memset(power - reach, 0, (run->stride / 2 + 2 * reach) * sizeof *power);
    add_up(run->powers + source * (run->stride / 2), run->sources * (run->stride / 2), run->parts,
           run->stride / 2, power);
    add_up(power - reach, 1, 2 * reach + 1, sd_padded(bins), peakiness);
    for (int k = 0, near = (int)reach; k < (int)bins; k++) {
        int neighbours = SD_MIN(k + near + 1, (int)bins) - SD_MAX(k - near, 0);
        peakiness[k] = power[k] * (float)neighbours / (peakiness[k] + 1e-30F) + LEAST_PEAKINESS;
    }
}

/* The cross-correlation of the cost's gradient at output n with output m, at every lag of a filter.
 */
static void find_gradient(const polisher *run, int n, int m, const scratch *own, float *gradient)
{
    size_t taps = run->taps;
    size_t sources = run->sources;
    add_up(spectrum_at(run, run->correlations, n * sources + m),
           2 * sources * sources * run->stride, run->parts, 2 * run->stride, own->spectrum);
    sd_fft_inverse(run->piece_fft, (float complex *)own->spectrum, own->samples);
    memcpy(gradient, own->samples, taps / 2 * sizeof *gradient);
    memcpy(gradient + taps / 2, own->samples + 3 * taps / 2, taps / 2 * sizeof *gradient);
    /* A source's own gain does not change the cost: the determinant makes up for it. */
    if (m == n)
        gradient[0] = 0;
}

/* Divides the gradient by the cost's curvature at each frequency. The taper holds back the far
 * lags, which overfit first. */
static void precondition(const polisher *run, int n, int m, const scratch *own, filter *self)
{
    const sd_sparse *sparse = &run->sparse;
    const float *peakiness = run->peakiness.channel[m];
    sd_sparse_curvature(sparse, n, m, own->curvature);
    float complex *spectrum = (float complex *)own->spectrum;
    float short_bins_per_bin = (float)sparse->stft->size / (float)run->taps;
    float least = LEAST_CURVATURE * (float)sparse->frames;
    /* Undoes the FFTs' gains, only to keep floats in range: the step is measured afterwards. */
    float scale = 1 / ((float)run->taps * (float)run->taps * (float)sparse->stft->size);
    sd_kernels()->multiply(own->samples, self->gradient, run->taper, run->taps);
    sd_fft_forward(run->filter_fft, own->samples, spectrum);
    for (int k = 0; k <= (int)run->taps / 2; k++) {
        float place = (float)k * short_bins_per_bin;
        const float *near = own->curvature + (int)place;
        float smooth = near[0] + (place - (float)(int)place) * (near[1] - near[0]);
        spectrum[k] *= scale / (smooth * peakiness[k] + least);
    }
    sd_fft_inverse(run->filter_fft, spectrum, own->samples);
    sd_kernels()->multiply(self->scaled, own->samples, run->taper, run->taps);
    if (m == n)
        self->scaled[0] = 0;
}

static void measure_filter(void *context, size_t index, int thread)
{
    polisher *run = context;
    int n = (int)index / run->sources, m = (int)index % run->sources;
    filter *self = &run->filters[index];
    find_gradient(run, n, m, &run->scratch[thread], self->gradient);
    self->along_last = sd_dot(self->gradient, self->scaled, run->taps);
    precondition(run, n, m, &run->scratch[thread], self);
    self->size = sd_dot(self->gradient, self->scaled, run->taps);
}

/* Polak and Ribiere's rule, for the filters into each output together. */
static void choose_momentum(polisher *run)
{
    for (int n = 0; n < run->sources; n++) {
        double size = 0, along_last = 0, before = run->gradient_size[n];
        for (int m = 0; m < run->sources; m++) {
            size += run->filters[n * run->sources + m].size;
            along_last += run->filters[n * run->sources + m].along_last;
        }
        run->momentum[n] =
            before > 0 ? (float)fmin(fmax((size - along_last) / before, 0), MOST_MOMENTUM) : 0;
        run->gradient_size[n] = size;
    }
}

static void update_direction(void *context, size_t index, int thread)
{
    const polisher *run = context;
    const filter *self = &run->filters[index];
    size_t taps = run->taps;
    float *samples = run->scratch[thread].samples;
    sd_kernels()->blend(self->direction, run->momentum[index / run->sources], self->scaled, 1,
                        taps);
    memcpy(samples, self->direction, taps / 2 * sizeof *samples);
    memset(samples + taps / 2, 0, taps * sizeof *samples);
    memcpy(samples + 3 * taps / 2, self->direction + taps / 2, taps / 2 * sizeof *samples);
    transform(run, samples, spectrum_at(run, run->filter_spectra, index));
}

static void filter_piece(void *context, size_t index, int thread)
{
    const polisher *run = context;
    const scratch *own = &run->scratch[thread];
    size_t taps = run->taps, source = index % run->sources, piece = index / run->sources;
    sd_polish_kernels()->sum_products(
        own->spectrum, spectrum_at(run, run->filter_spectra, source * run->sources),
        spectrum_at(run, run->pieces, piece * run->sources), run->sources, run->stride);
    sd_fft_inverse(run->piece_fft, (float complex *)own->spectrum, own->samples);
    sd_kernels()->blend(run->change.channel[source] + piece * taps, 0, own->samples + taps / 2,
                        0.5F / (float)taps, SD_MIN(taps, run->signal->length - piece * taps));
}

static void plan_steps(polisher *run, float *steps)
{
    size_t sources = run->sources;
    sd_sparse_gradient(&run->sparse, &run->change);
    sd_pool_run(run->pool, run->parts, analyse_part, run);
    sd_pool_run(run->pool, sources, measure_peakiness, run);
    sd_pool_run(run->pool, sources * sources, measure_filter, run);
    choose_momentum(run);
    sd_pool_run(run->pool, sources * sources, update_direction, run);
    sd_pool_run(run->pool, sources * run->piece_count, filter_piece, run);
    double safe[STEMD_MAX_MICROPHONES];
    sd_sparse_line_search(&run->sparse, &run->change, safe);
    for (size_t n = 0; n < sources; n++)
        steps[n] = isfinite(safe[n]) ? (float)(OVER_RELAXATION * safe[n]) : 0;
}

/* The log-determinant term of taking these steps. */
static double log_determinant_gained(const polisher *run, const float *steps)
{
    float *filters[STEMD_MAX_MICROPHONES];
    for (int n = 0; n < run->sources; n++)
        filters[n] = spectrum_at(run, run->filter_spectra, (size_t)n * run->sources);
    return sd_polish_kernels()->log_determinant(filters, steps, run->sources, run->stride,
                                                run->taps) /
           (double)run->taps * (double)run->sparse.frames * (double)run->sparse.stft->bins;
}

/* Backtracking: the planned steps, or the first share of them that lowers the cost, if any. */
static bool descend(polisher *run, const float *planned, double *log_determinant)
{
    static const float shares[] = {1, 0.4F, 0.1F};
    double before = run->sparse.cost;
    float steps[STEMD_MAX_MICROPHONES] = {}, further[STEMD_MAX_MICROPHONES];
    for (size_t i = 0; i < SD_COUNT(shares); i++) {
        for (int n = 0; n < run->sources; n++) {
            further[n] = shares[i] * planned[n] - steps[n];
            steps[n] = shares[i] * planned[n];
        }
        sd_sparse_move(&run->sparse, further);
        double gained = log_determinant_gained(run, steps);
        if (!(run->sparse.cost - gained <= before))
            continue;
        *log_determinant += gained;
        for (int n = 0; n < run->sources; n++) {
            sd_signal output = sd_signal_channel(run->signal, n),
                      change = sd_signal_channel(&run->change, n);
            sd_signal_blend(run->pool, &output, 1, &change, -steps[n]);
        }
        return true;
    }
    return false;
}

static bool prepare(polisher *run, size_t window, sd_arena *arena)
{
    size_t taps = run->taps, length = run->signal->length, sources = run->sources;
    run->stride = taps + 2 * SD_LANES;
    run->piece_count = (length + taps - 1) / taps;
    run->parts = SD_MIN(run->piece_count, MOST_PARTS);
    if (!sd_sparse_init(&run->sparse, window, run->signal, run->pool, arena))
        return false;
    run->piece_fft = sd_fft_create(2 * taps);
    run->filter_fft = sd_fft_create(taps);
    run->change = sd_signal_buffer(arena, run->sources, length);
    run->taper = sd_arena_buffer(arena, taps);
    run->pieces = sd_arena_buffer(arena, 2 * sources * run->piece_count * run->stride);
    run->powers = sd_arena_buffer(arena, run->parts * sources * run->stride / 2);
    run->correlations = sd_arena_buffer(arena, 2 * run->parts * sources * sources * run->stride);
    run->peakiness = sd_signal_buffer(arena, run->sources, taps / 2 + 1);
    run->filter_spectra = sd_arena_buffer(arena, 2 * sources * sources * run->stride);
    for (size_t i = 0; i < sources * sources; i++)
        run->filters[i] = (filter){.gradient = sd_arena_buffer(arena, taps),
                                   .scaled = sd_arena_floats(arena, taps),
                                   .direction = sd_arena_buffer(arena, taps)};
    run->scratch = sd_arena_alloc(arena, sd_pool_threads(run->pool), sizeof *run->scratch);
    for (int thread = 0; run->scratch && thread < sd_pool_threads(run->pool); thread++)
        run->scratch[thread] = (scratch){.samples = sd_arena_buffer(arena, 2 * taps),
                                         .spectrum = sd_arena_buffer(arena, 2 * run->stride),
                                         .curvature = sd_arena_buffer(arena, run->sparse.stride)};
    if (arena->failed || !run->piece_fft || !run->filter_fft)
        return false;
    for (size_t t = 0; t < taps; t++)
        run->taper[t] = fabsf(cosf((float)M_PI * (float)t / (float)taps));
    return true;
}

static stemd_status iterate(polisher *run, const sd_context *context, int iterations)
{
    const double least_gain = LEAST_GAIN * (double)run->signal->length * run->sources;
    double log_determinant = 0, earlier[2] = {INFINITY, INFINITY};
    sd_new_phase(context);
    for (int done = 0; done < iterations; done++) {
        float steps[STEMD_MAX_MICROPHONES] = {};
        plan_steps(run, steps);
        if (!descend(run, steps, &log_determinant))
            break;
        double cost = run->sparse.cost - log_determinant;
        SD_TRY(sd_log_cost(context, cost));
        SD_TRY(sd_progress(context, done + 1, iterations));
        if (earlier[done % 2] - cost < least_gain)
            break;
        earlier[done % 2] = cost;
    }
    return STEMD_OK;
}

stemd_status sd_polish(const sd_context *context, const sd_polish_settings *settings,
                       sd_signal *outputs)
{
    assert(settings->taps % 32 == 0 && settings->window % 32 == 0);
    sd_arena arena = {};
    polisher run = {.signal = outputs,
                    .sources = outputs->channels,
                    .taps = settings->taps,
                    .pool = context->pool};
    stemd_status status = prepare(&run, settings->window, &arena)
                              ? iterate(&run, context, settings->iterations)
                              : sd_out_of_memory(context->error);
    sd_stft_destroy(run.sparse.stft);
    sd_fft_destroy(run.piece_fft);
    sd_fft_destroy(run.filter_fft);
    sd_arena_free(&arena);
    return status;
}
