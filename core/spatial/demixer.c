#include "core/spatial/demixer.h"

#include "core/spatial/projection_kernels.h"

#include <math.h>
#include <string.h>

enum { MAX_REPEATS = 10 }; /* iterations on a tile between two reports of progress */
/* The noise that demixer.h describes: a share of each bin's power, and a floor for an empty bin. */
static const double NOISE_SHARE = 1e-9, LEAST_NOISE = 1e-13;
/* An output is rescaled to no less than this share of its power at all microphones. */
static const double LEAST_HEARD = 1e-6;

struct sd_demixer_scratch {
    float *outputs; /* y for each bin of a tile */
    float *power, *weights, *model;
};

static size_t bin_floats(const sd_demixer *demixer)
{
    return 2 * demixer->x.stride * demixer->x.channels;
}

static void start_chunk(void *context, size_t chunk, int)
{
    sd_demixer *demixer = context;
    size_t bin, end, values = demixer->x.frames * demixer->x.channels;
    for (sd_chunk_range(demixer->x.bins, chunk, &bin, &end); bin < end; bin++) {
        const float *x = sd_spectrogram_row(&demixer->x, bin, 0);
        demixer->noise[bin] =
            NOISE_SHARE * sd_dot(x, x, bin_floats(demixer)) / (double)values + LEAST_NOISE;
        sd_matrix_identity(demixer->x.channels, sd_demixer_matrix(demixer, bin));
    }
}

void sd_demixer_init(sd_demixer *demixer, const sd_spectrogram *x, sd_pool *pool, sd_arena *arena)
{
    assert(x->channels <= STEMD_MAX_MICROPHONES && x->stride % SD_LANES == 0);
    size_t rows = SD_TILE_BINS * x->stride;
    float *valid = sd_arena_floats(arena, x->stride);
    *demixer = (sd_demixer){
        .x = *x,
        .shape = {.channels = x->channels,
                  .frames = x->frames,
                  .stride = x->stride,
                  .source_stride = rows,
                  .valid = valid},
        .w = sd_arena_alloc(arena, x->bins * x->channels * x->channels, sizeof(sd_complex)),
        .noise = sd_arena_alloc(arena, x->bins, sizeof(double)),
        .log_determinant = sd_arena_alloc(arena, x->bins, sizeof(double)),
        .pool = pool,
        .scratch = sd_arena_alloc(arena, sd_pool_threads(pool), sizeof *demixer->scratch),
    };
    for (int thread = 0; demixer->scratch && thread < sd_pool_threads(pool); thread++)
        demixer->scratch[thread] = (struct sd_demixer_scratch){
            .outputs = sd_arena_floats(arena, 2 * rows * x->channels),
            .power = sd_arena_floats(arena, rows * x->channels),
            .weights = sd_arena_floats(arena, rows * x->channels),
            .model = sd_arena_floats(arena, rows * SD_TILE_SCRATCH),
        };
    if (arena->failed)
        return;
    for (size_t j = 0; j < x->frames; j++)
        valid[j] = 1;
    sd_pool_run(pool, SD_CHUNKS, start_chunk, demixer);
}

void sd_demixer_set(sd_demixer *demixer, size_t bin, const sd_complex *w)
{
    int size = demixer->x.channels;
    sd_complex inverse[SD_MATRIX_SIZE];
    double determinant = sd_matrix_invert(size, w, inverse);
    memmove(sd_demixer_matrix(demixer, bin), determinant ? w : inverse,
            (size_t)size * size * sizeof *w);
    demixer->log_determinant[bin] = determinant ? 2 * log(determinant) : 0;
}

/* Work that is done for each bin alone. */
typedef struct bin_job {
    const sd_demixer *demixer;
    void (*run)(const struct bin_job *job, size_t bin);
    int index, microphones[STEMD_MAX_MICROPHONES];
    sd_spectrogram *out;
} bin_job;

static void run_bins(void *context, size_t chunk, int)
{
    const bin_job *job = context;
    size_t bin, end;
    for (sd_chunk_range(job->demixer->x.bins, chunk, &bin, &end); bin < end; bin++)
        job->run(job, bin);
}

static void for_each_bin(bin_job job)
{
    sd_pool_run(job.demixer->pool, SD_CHUNKS, run_bins, &job);
}

static void find_components(const bin_job *job, size_t bin)
{
    const sd_demixer *demixer = job->demixer;
    sd_complex covariance[SD_MATRIX_SIZE];
    double values[STEMD_MAX_MICROPHONES];
    const float *x = sd_spectrogram_row(&demixer->x, bin, 0);
    sd_demix_kernels()->correlate(&demixer->shape, x, x, covariance);
    sd_matrix_eigen(demixer->x.channels, covariance, values, sd_demixer_matrix(demixer, bin));
    demixer->log_determinant[bin] = 0;
}

void sd_demixer_start_from_components(sd_demixer *demixer)
{
    for_each_bin((bin_job){.demixer = demixer, .run = find_components});
}

static void rescale_bin(const bin_job *job, size_t bin)
{
    int size = job->demixer->x.channels;
    sd_complex *w = sd_demixer_matrix(job->demixer, bin), mixing[SD_MATRIX_SIZE];
    sd_matrix_invert(size, w, mixing);
    for (int n = 0; n < size; n++) {
        double spread = 0;
        for (int m = 0; m < size; m++)
            spread += sd_norm(mixing[m * size + n]);
        sd_complex gain = mixing[job->microphones[n] * size + n];
        /* An output that the microphone does not hear must not vanish: W would be singular. */
        if (sd_norm(gain) < LEAST_HEARD * spread)
            gain = sqrt(LEAST_HEARD * spread);
        for (int m = 0; m < size; m++)
            w[n * size + m] = sd_product(w[n * size + m], gain);
        job->demixer->log_determinant[bin] += log(sd_norm(gain));
    }
}

static void find_nearest_microphones(const sd_demixer *demixer, int *nearest)
{
    int size = demixer->x.channels;
    double heard[SD_MATRIX_SIZE] = {};
    for (size_t bin = 0; bin < demixer->x.bins; bin += 1 + demixer->x.bins / 256) {
        sd_complex mixing[SD_MATRIX_SIZE];
        sd_matrix_invert(size, sd_demixer_matrix(demixer, bin), mixing);
        for (int i = 0; i < size * size; i++)
            heard[i] += log(sd_norm(mixing[i]) + 1e-30);
    }
    for (int n = 0; n < size; n++) {
        nearest[n] = 0;
        for (int m = 1; m < size; m++)
            nearest[n] = heard[m * size + n] > heard[nearest[n] * size + n] ? m : nearest[n];
    }
}

void sd_demixer_rescale(sd_demixer *demixer, int microphone)
{
    bin_job job = {.demixer = demixer, .run = rescale_bin};
    for (int n = 0; n < demixer->x.channels; n++)
        job.microphones[n] = microphone;
    if (microphone == SD_NEAREST_MICROPHONE)
        find_nearest_microphones(demixer, job.microphones);
    for_each_bin(job);
}

static void filter_bin(const bin_job *job, size_t bin)
{
    const sd_demixer *demixer = job->demixer;
    int size = demixer->x.channels, output = job->index;
    sd_complex *w = sd_demixer_matrix(demixer, bin), mixing[SD_MATRIX_SIZE], filter[SD_MATRIX_SIZE];
    if (output >= 0) {
        sd_matrix_invert(size, w, mixing);
        for (int c = 0; c < size; c++)
            for (int m = 0; m < size; m++)
                filter[c * size + m] = sd_product(mixing[c * size + output], w[output * size + m]);
    }
    sd_demix_kernels()->demix(&demixer->shape, output >= 0 ? filter : w, 0,
                              sd_spectrogram_row(&demixer->x, bin, 0),
                              sd_spectrogram_row(job->out, bin, 0), nullptr);
}

void sd_demixer_outputs(const sd_demixer *demixer, sd_spectrogram *out)
{
    for_each_bin((bin_job){.demixer = demixer, .run = filter_bin, .index = -1, .out = out});
}

void sd_demixer_image(const sd_demixer *demixer, int output, sd_spectrogram *out)
{
    for_each_bin((bin_job){.demixer = demixer, .run = filter_bin, .index = output, .out = out});
}

static void remix_bin(const bin_job *job, size_t bin)
{
    sd_complex mixing[SD_MATRIX_SIZE];
    float *y = sd_spectrogram_row(job->out, bin, 0);
    sd_matrix_invert(job->out->channels, sd_demixer_matrix(job->demixer, bin), mixing);
    sd_demix_kernels()->demix(&job->demixer->shape, mixing, 0, y, y, nullptr);
}

void sd_demixer_remix(const sd_demixer *demixer, sd_spectrogram *outputs)
{
    for_each_bin((bin_job){.demixer = demixer, .run = remix_bin, .out = outputs});
}

typedef struct {
    sd_demixer *demixer;
    sd_source_model *model;
    int updates;
    double costs[SD_CHUNKS][MAX_REPEATS];
} sweep;

static void demix_tile(const sd_demixer *demixer, const sd_tile *tile, float *outputs)
{
    for (size_t b = 0, bin = tile->first_bin; b < tile->bins; b++, bin++)
        sd_demix_kernels()->demix(&demixer->shape, sd_demixer_matrix(demixer, bin),
                                  demixer->noise[bin], sd_spectrogram_row(&demixer->x, bin, 0),
                                  outputs ? outputs + b * bin_floats(demixer) : nullptr,
                                  tile->power + b * tile->stride);
}

static double tile_cost(const sweep *run, const sd_tile *tile)
{
    double cost = run->model->observe(run->model, tile);
    for (size_t b = 0; b < tile->bins; b++)
        cost -= (double)tile->frames * run->demixer->log_determinant[tile->first_bin + b];
    return cost;
}

static void sweep_tile(sweep *run, const sd_tile *tile, float *outputs)
{
    sd_demixer *demixer = run->demixer;
    /* Outputs that only the projection needs are best found there, a bin at a time, in the cache.
     */
    bool needs_power = !run->updates || !run->model->ignores_power;
    if (needs_power)
        demix_tile(demixer, tile, run->updates ? outputs : nullptr);
    run->model->weigh(run->model, tile);
    if (!run->updates)
        run->costs[tile->chunk][0] += tile_cost(run, tile);
    for (int update = 0; update < run->updates; update++) {
        size_t first = tile->first_bin;
        bool fetches = update == 0 && first + 2 * SD_TILE_BINS <= demixer->x.bins;
        sd_projection_kernels()->project(&(sd_projection){
            .shape = demixer->shape,
            .bins = tile->bins,
            .noise = demixer->noise + first,
            .y = outputs,
            .weights = tile->weights,
            .upcoming =
                fetches ? sd_spectrogram_row(&demixer->x, first + SD_TILE_BINS, 0) : nullptr,
            .w = sd_demixer_matrix(demixer, first),
            .log_determinant = demixer->log_determinant + first,
            .x = needs_power || update ? nullptr : sd_spectrogram_row(&demixer->x, first, 0)});
        demix_tile(demixer, tile, update + 1 < run->updates ? outputs : nullptr);
        run->costs[tile->chunk][update] += tile_cost(run, tile);
    }
}

static void sweep_chunk(void *context, size_t chunk, int thread)
{
    sweep *run = context;
    const sd_spectrogram *x = &run->demixer->x;
    const struct sd_demixer_scratch *scratch = &run->demixer->scratch[thread];
    sd_tile tile = {.frames = x->frames,
                    .stride = x->stride,
                    .outputs = x->channels,
                    .chunk = (int)chunk,
                    .valid = run->demixer->shape.valid,
                    .power = scratch->power,
                    .weights = scratch->weights,
                    .scratch = scratch->model};
    while (sd_next_tile(&tile, x->bins))
        sweep_tile(run, &tile, scratch->outputs);
}

/* Leaves the cost after each update in costs[0]. */
static void run_sweep(sweep *run)
{
    sd_pool_run(run->demixer->pool, SD_CHUNKS, sweep_chunk, run);
    for (int chunk = 1; chunk < SD_CHUNKS; chunk++)
        for (int update = 0; update < MAX_REPEATS; update++)
            run->costs[0][update] += run->costs[chunk][update];
    if (run->model->conclude)
        run->costs[0][0] += run->model->conclude(run->model);
}

double sd_demixer_observe(sd_demixer *demixer, sd_source_model *model)
{
    sweep run = {.demixer = demixer, .model = model, .updates = 0};
    run_sweep(&run);
    return run.costs[0][0];
}

stemd_status sd_demixer_iterate(sd_demixer *demixer, const sd_context *context,
                                sd_source_model *model, int iterations)
{
    sd_new_phase(context);
    if (model->conclude)
        sd_demixer_observe(demixer, model);
    for (int done = 0; done < iterations;) {
        while (model->needs_another_pass)
            sd_demixer_observe(demixer, model);
        sweep run = {.demixer = demixer,
                     .model = model,
                     .updates = model->conclude ? 1 : SD_MIN(MAX_REPEATS, iterations - done)};
        run_sweep(&run);
        for (int update = 0; update < run.updates; update++, done++)
            SD_TRY(sd_log_cost(context, run.costs[0][update]));
        SD_TRY(sd_progress(context, done, iterations));
    }
    return STEMD_OK;
}
