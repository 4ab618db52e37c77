#include "core/spatial/polish.h"

#include "core/kernels/kernels.h"
#include "core/source/sparse.h"
#include "core/spatial/polish_kernels.h"

#include <math.h>
#include <string.h>

/* Filtering is by overlap-save: each piece of `taps` samples, with half that on either side, is one
 * FFT of twice the taps. Filters are stored with lag 0 first and negative lags last. */
typedef struct {
    sd_sparse sparse;
    float *pieces;    /* piece_count spectra of this output */
    float *peakiness; /* its power at each fine frequency, over the mean nearby */
    float *gradient, *scaled, *direction;  /* filters: one from each output */
    float *filter_spectra;                 /* of the direction */
    float *change;                         /* the direction applied to the outputs */
    float *samples, *spectrum, *curvature; /* scratch */
    double gradient_size;
} output_state;

typedef struct {
    sd_signal *signal;
    int sources;
    size_t taps, pitch, piece_count;
    sd_fft *piece_fft, *filter_fft;
    float *taper;
    output_state outputs[STEMD_MAX_CHANNELS];
    float steps[STEMD_MAX_CHANNELS]; /* as planned */
    float moving;                    /* the share of those steps to take now */
    bool first;
} polisher;

/* Transforms one piece of `signal`, with or without its margins. */
static void transform_piece(const polisher *run, output_state *self, const float *signal,
                            size_t piece, bool margins, float *spectrum)
{
    size_t start = piece * run->taps, margin = margins ? run->taps / 2 : 0;
    size_t from = start - SD_MIN(margin, start),
           to = SD_MIN(start + run->taps + margin, run->signal->length);
    size_t before = from + run->taps / 2 - start, after = before + to - from;
    memset(self->samples, 0, before * sizeof(float));
    memcpy(self->samples + before, signal + from, (to - from) * sizeof(float));
    memset(self->samples + after, 0, (2 * run->taps - after) * sizeof(float));
    sd_fft_forward(run->piece_fft, self->samples, (float complex *)spectrum);
}

static void measure_peakiness(const polisher *run, output_state *self)
{
    size_t bins = run->taps / 2 + 1, reach = SD_MAX(run->taps / self->sparse.stft->size, 1);
    float *power = self->samples;
    memset(power, 0, bins * sizeof *power);
    for (size_t piece = 0; piece < run->piece_count; piece++) {
        const float complex *spectrum = (const float complex *)self->pieces + piece * run->pitch;
        for (size_t k = 0; k < bins; k++)
            power[k] += sd_power(spectrum[2 * k]) + sd_power(spectrum[2 * k + 1]);
    }
    for (size_t k = 0; k < bins; k++) {
        size_t low = k - SD_MIN(k, reach), high = SD_MIN(k + reach + 1, bins);
        float nearby = 1e-30F;
        for (size_t i = low; i < high; i++)
            nearby += power[i];
        self->peakiness[k] = power[k] * (float)(high - low) / nearby + 0.01F;
    }
}

static void analyse_output(void *context, size_t index, int thread)
{
    (void)thread;
    polisher *run = context;
    output_state *self = &run->outputs[index];
    for (size_t piece = 0; piece < run->piece_count; piece++)
        transform_piece(run, self, run->signal->channel[index], piece, true,
                        self->pieces + 2 * piece * run->pitch);
    if (run->first)
        sd_sparse_move(&self->sparse, 0);
    measure_peakiness(run, self);
}

/* The cross-correlation of the cost's slope with each output, at every lag of a filter. */
static void find_gradient(const polisher *run, int source, output_state *self)
{
    size_t taps = run->taps;
    sd_sparse_slope(&self->sparse, self->change);
    memset(self->filter_spectra, 0, 2 * run->sources * run->pitch * sizeof(float));
    for (size_t piece = 0; piece < run->piece_count; piece++) {
        transform_piece(run, self, self->change, piece, false, self->spectrum);
        for (int m = 0; m < run->sources; m++)
            sd_polish_kernels()->multiply_spectra(
                self->filter_spectra + 2 * m * run->pitch, self->spectrum,
                run->outputs[m].pieces + 2 * piece * run->pitch, true, run->pitch);
    }
    for (int m = 0; m < run->sources; m++) {
        float *gradient = self->gradient + m * taps;
        sd_fft_inverse(run->piece_fft, (float complex *)self->filter_spectra + m * run->pitch,
                       self->samples);
        memcpy(gradient, self->samples, taps / 2 * sizeof *gradient);
        memcpy(gradient + taps / 2, self->samples + 3 * taps / 2, taps / 2 * sizeof *gradient);
    }
    /* A source's own gain does not change the cost: the determinant makes up for it. */
    self->gradient[source * taps] = 0;
}

/* Divides the gradient of the filter from output m by the cost's curvature at each frequency, and
 * leaves the result in self->samples. The taper holds back the far lags, which overfit first. */
static void precondition(const polisher *run, int source, output_state *self, int m)
{
    const sd_sparse *own = &self->sparse, *other = &run->outputs[m].sparse;
    float *curvature = self->curvature, *peakiness = run->outputs[m].peakiness;
    if (m == source) {
        /* Overstated, because a source's own filter mostly whitens it, which is not the aim. */
        sd_kernels()->multiply(curvature, own->mean_power, own->mean_weight, own->pitch);
        sd_kernels()->blend(curvature, 2.5F * (float)own->frames, curvature, 0, own->pitch);
    } else {
        memset(curvature, 0, own->pitch * sizeof *curvature);
        for (size_t at = 0; at < own->frames * own->pitch; at += own->pitch)
            sd_kernels()->multiply_add(curvature, other->power + at, own->weight + at, own->pitch);
    }
    float complex *spectrum = (float complex *)self->spectrum;
    float short_bins_per_bin = (float)own->stft->size / (float)run->taps;
    float least = 1e-3F * (float)own->frames;
    /* Undoes the FFTs' gains, only to keep floats in range: the step is measured afterwards. */
    float scale = 1 / ((float)run->taps * (float)run->taps * (float)own->stft->size);
    sd_kernels()->multiply(self->samples, self->gradient + m * run->taps, run->taper, run->taps);
    sd_fft_forward(run->filter_fft, self->samples, spectrum);
    for (int k = 0; k <= (int)run->taps / 2; k++) {
        float place = (float)k * short_bins_per_bin;
        const float *near = curvature + (int)place;
        float smooth = near[0] + (place - (float)(int)place) * (near[1] - near[0]);
        spectrum[k] *= scale / (smooth * peakiness[k] + least);
    }
    sd_fft_inverse(run->filter_fft, spectrum, self->samples);
    sd_kernels()->multiply(self->samples, self->samples, run->taper, run->taps);
    if (m == source)
        self->samples[0] = 0;
}

/* Polak and Ribiere's rule. */
static void choose_direction(const polisher *run, int source, output_state *self)
{
    size_t count = run->sources * run->taps;
    double along_last = sd_dot(self->gradient, self->scaled, count);
    for (int m = 0; m < run->sources; m++) {
        precondition(run, source, self, m);
        memcpy(self->scaled + m * run->taps, self->samples, run->taps * sizeof(float));
    }
    double size = sd_dot(self->gradient, self->scaled, count);
    double momentum = self->gradient_size > 0 ? (size - along_last) / self->gradient_size : 0;
    self->gradient_size = size;
    sd_kernels()->blend(self->direction, (float)fmin(fmax(momentum, 0), 2), self->scaled, 1, count);
}

static void apply_direction(const polisher *run, output_state *self)
{
    size_t taps = run->taps;
    for (int m = 0; m < run->sources; m++) {
        const float *filter = self->direction + m * taps;
        memcpy(self->samples, filter, taps / 2 * sizeof *filter);
        memset(self->samples + taps / 2, 0, taps * sizeof *filter);
        memcpy(self->samples + 3 * taps / 2, filter + taps / 2, taps / 2 * sizeof *filter);
        sd_fft_forward(run->piece_fft, self->samples,
                       (float complex *)self->filter_spectra + m * run->pitch);
    }
    for (size_t piece = 0; piece < run->piece_count; piece++) {
        memset(self->spectrum, 0, 2 * run->pitch * sizeof(float));
        for (int m = 0; m < run->sources; m++)
            sd_polish_kernels()->multiply_spectra(
                self->spectrum, self->filter_spectra + 2 * m * run->pitch,
                run->outputs[m].pieces + 2 * piece * run->pitch, false, run->pitch);
        sd_fft_inverse(run->piece_fft, (float complex *)self->spectrum, self->samples);
        sd_kernels()->blend(self->change + piece * taps, 0, self->samples + taps / 2,
                            0.5F / (float)taps, SD_MIN(taps, run->signal->length - piece * taps));
    }
}

static void plan_step(void *context, size_t source, int thread)
{
    (void)thread;
    polisher *run = context;
    output_state *self = &run->outputs[source];
    double sums[2];
    find_gradient(run, (int)source, self);
    choose_direction(run, (int)source, self);
    apply_direction(run, self);
    sd_sparse_aim(&self->sparse, self->change, sums);
    /* The bound is loose, so going past its minimum does better. */
    double step = 1.3 * sums[0] / sums[1];
    run->steps[source] = isfinite(step) ? (float)step : 0;
}

static void take_step(void *context, size_t source, int thread)
{
    (void)thread;
    polisher *run = context;
    output_state *self = &run->outputs[source];
    float step = run->moving * run->steps[source];
    sd_sparse_move(&self->sparse, step);
    sd_kernels()->blend(run->signal->channel[source], 1, self->change, -step, run->signal->length);
}

static double sparsity_cost(const polisher *run)
{
    double cost = 0;
    for (int n = 0; n < run->sources; n++)
        cost += run->outputs[n].sparse.cost;
    return cost;
}

/* The log-determinant term of taking `share` of the planned steps. */
static double volume_gained(const polisher *run, float share)
{
    float *filters[STEMD_MAX_CHANNELS], steps[STEMD_MAX_CHANNELS];
    for (int n = 0; n < run->sources; n++) {
        filters[n] = run->outputs[n].filter_spectra;
        steps[n] = share * run->steps[n];
    }
    const sd_sparse *sparse = &run->outputs[0].sparse;
    return sd_polish_kernels()->log_determinant(filters, steps, run->sources, run->pitch,
                                                run->taps) /
           (double)run->taps * (double)sparse->frames * (double)sparse->stft->bins;
}

/* Takes the planned steps, or as much of them as lowers the cost. False if nothing does. */
static bool descend(polisher *run, sd_pool *pool, double *volume)
{
    static const float shares[] = {1, 0.4F, 0.1F, 0};
    double before = sparsity_cost(run);
    for (size_t i = 0; i < SD_COUNT(shares); i++) {
        run->moving = shares[i] - (i ? shares[i - 1] : 0);
        sd_pool_run(pool, run->sources, take_step, run);
        double gained = volume_gained(run, shares[i]);
        if (shares[i] && sparsity_cost(run) - gained <= before) {
            *volume += gained;
            return true;
        }
    }
    return false;
}

static bool prepare(polisher *run, size_t window, sd_arena *arena)
{
    size_t taps = run->taps, length = run->signal->length, outputs = run->sources;
    run->pitch = sd_padded(taps + 2);
    run->piece_count = (length + taps - 1) / taps;
    run->piece_fft = sd_fft_create(2 * taps);
    run->filter_fft = sd_fft_create(taps);
    run->taper = sd_arena_floats(arena, taps);
    for (size_t m = 0; m < outputs; m++) {
        output_state *self = &run->outputs[m];
        if (!sd_sparse_init(&self->sparse, window, run->signal->channel[m], length, arena))
            return false;
        self->pieces = sd_arena_floats(arena, 2 * run->piece_count * run->pitch);
        self->peakiness = sd_arena_floats(arena, taps / 2 + 1);
        self->gradient = sd_arena_floats(arena, outputs * taps);
        self->scaled = sd_arena_floats(arena, outputs * taps);
        self->direction = sd_arena_floats(arena, outputs * taps);
        self->filter_spectra = sd_arena_floats(arena, 2 * outputs * run->pitch);
        self->change = sd_arena_floats(arena, length);
        self->samples = sd_arena_floats(arena, 2 * taps);
        self->spectrum = sd_arena_floats(arena, 2 * run->pitch);
        self->curvature = sd_arena_floats(arena, self->sparse.pitch);
    }
    if (arena->failed || !run->piece_fft || !run->filter_fft)
        return false;
    for (size_t t = 0; t < taps; t++)
        run->taper[t] = (float)fabs(cos(M_PI * (double)t / (double)taps));
    return true;
}

static stemd_status iterate(polisher *run, sd_job *job, int iterations, double share)
{
    /* Two iterations that together gain under this for each sample end the phase early. */
    const double least_gain = 0.005 * (double)run->signal->length * run->sources;
    double volume = 0, earlier[2] = {INFINITY, INFINITY};
    sd_job_new_phase(job);
    SD_TRY(sd_job_advance(job, "polish", 0));
    for (int done = 0; done < iterations; done++) {
        run->first = done == 0;
        sd_pool_run(job->pool, run->sources, analyse_output, run);
        sd_pool_run(job->pool, run->sources, plan_step, run);
        if (!descend(run, job->pool, &volume))
            break;
        double cost = sparsity_cost(run) - volume;
        SD_TRY(sd_job_log_cost(job, cost));
        SD_TRY(sd_job_advance(job, "polish", share / iterations));
        if (earlier[done % 2] - cost < least_gain)
            break;
        earlier[done % 2] = cost;
    }
    return STEMD_OK;
}

stemd_status sd_polish(sd_job *job, const sd_polish_settings *settings, sd_signal *outputs,
                       double share)
{
    sd_arena arena = {0};
    polisher run = {outputs, outputs->channels, .taps = settings->taps};
    stemd_status status = prepare(&run, settings->window, &arena)
                              ? iterate(&run, job, settings->iterations, share)
                              : sd_out_of_memory(job->error);
    for (int m = 0; m < outputs->channels; m++)
        sd_stft_destroy(run.outputs[m].sparse.stft);
    sd_fft_destroy(run.piece_fft);
    sd_fft_destroy(run.filter_fft);
    sd_arena_free(&arena);
    return status;
}
