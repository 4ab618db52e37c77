#include "core/source/sparse.h"

#include "core/kernels/kernels.h"
#include "core/source/sparse_kernels.h"

#include <string.h>

/* Of a bin's mean power: silence 30 dB down earns no more reward. */
static const float FLOOR_SHARE = 1e-3F;
/* A source's own filter mostly whitens it, which is not the aim; overstating that curvature slows
 * it. */
static const float OWN_CURVATURE_GAIN = 2.5F;

/* One pass over every source's frames. */
typedef struct pass {
    sd_sparse *sparse;
    void (*visit)(const struct pass *run, int source, size_t frame, float *totals, double sums[2],
                  int thread);
    const sd_signal *signal;
    const float *steps;
    double sums[SD_CHUNKS][STEMD_MAX_MICROPHONES][2];
} pass;

static void run_chunk(void *context, size_t chunk, int thread)
{
    pass *run = context;
    const sd_sparse *sparse = run->sparse;
    size_t floats = sparse->count * sparse->stride, frame, end;
    for (int n = 0; n < sparse->count; n++)
        memset(sparse->sources[n].totals + chunk * floats, 0, floats * sizeof(float));
    for (sd_chunk_range(sparse->frames, chunk, &frame, &end); frame < end; frame++)
        for (int n = 0; n < sparse->count; n++)
            run->visit(run, n, frame, sparse->sources[n].totals + chunk * floats,
                       run->sums[chunk][n], thread);
}

/* Leaves each source's sums in its first chunk. */
static void run_pass(pass *run)
{
    sd_pool_run(run->sparse->stft->pool, SD_CHUNKS, run_chunk, run);
    for (int n = 0; n < run->sparse->count; n++)
        for (int chunk = 1; chunk < SD_CHUNKS; chunk++)
            for (int k = 0; k < 2; k++)
                run->sums[0][n][k] += run->sums[chunk][n][k];
}

/* `gain` times the sum over all frames of one row of a source's totals. */
static void add_totals(const sd_sparse *sparse, int source, int row, float gain, float *out)
{
    sd_kernels()->combine(sparse->sources[source].totals + row * sparse->stride,
                          sparse->count * sparse->stride, &gain, 0, SD_CHUNKS, sparse->stride, out);
}

static void analyse(const pass *run, int source, size_t frame, float *spectra, int thread)
{
    const sd_sparse *sparse = run->sparse;
    float complex *spectrum = (float complex *)spectra + frame * sparse->stride;
    size_t bins = sparse->stft->bins;
    sd_stft_analyse(sparse->stft, run->signal->channel[source], sparse->length, frame, spectrum,
                    thread);
    memset(spectrum + bins, 0, (sparse->stride - bins) * sizeof *spectrum);
}

static void move_frame(const pass *run, int source, size_t frame, float *totals, double[2],
                       int thread)
{
    const sd_sparse_source *self = &run->sparse->sources[source];
    size_t stride = run->sparse->stride, at = frame * stride;
    if (run->signal)
        analyse(run, source, frame, self->spectrum, thread);
    const float *change = run->signal ? self->spectrum : self->change;
    sd_sparse_kernels()->move(self->spectrum + 2 * at, change + 2 * at, run->steps[source],
                              self->power + at, totals + source * stride, stride);
}

static void weigh_frame(const pass *run, int source, size_t frame, float *totals, double sums[2],
                        int thread)
{
    const sd_sparse *sparse = run->sparse;
    const sd_sparse_source *self = &sparse->sources[source];
    size_t stride = sparse->stride, at = frame * stride;
    float *inverse = sparse->scratch + thread * (stride + SD_LANES);
    sums[0] += sd_sparse_kernels()->invert_variance(self->power + at, self->floor, sparse->valid,
                                                    inverse, totals + source * stride, stride);
    sd_sparse_kernels()->spread(inverse, sparse->valid, self->weight + at, stride);
    for (int other = 0; other < sparse->count; other++)
        if (other != source)
            sd_kernels()->multiply_add(totals + other * stride, sparse->sources[other].power + at,
                                       self->weight + at, stride);
}

/* With `signal`, starts afresh from it. */
static void move(sd_sparse *sparse, const sd_signal *signal, const float *steps)
{
    run_pass(&(pass){.sparse = sparse, .visit = move_frame, .signal = signal, .steps = steps});
    for (int n = 0; n < sparse->count; n++) {
        sd_sparse_source *self = &sparse->sources[n];
        add_totals(sparse, n, n, 1 / (float)sparse->frames, self->mean_power);
        for (size_t k = 0; k < sparse->stride; k++)
            self->floor[k] = FLOOR_SHARE * self->mean_power[k] + 1e-9F;
    }
    pass weighing = {.sparse = sparse, .visit = weigh_frame};
    run_pass(&weighing);
    sparse->cost = 0;
    for (int n = 0; n < sparse->count; n++) {
        sd_sparse_source *self = &sparse->sources[n];
        add_totals(sparse, n, n, 1 / (float)sparse->frames, self->mean_weight);
        sd_kernels()->blend(self->offset, 0, self->mean_weight, FLOOR_SHARE, sparse->stride);
        sparse->cost += weighing.sums[0][n][0];
    }
}

void sd_sparse_move(sd_sparse *sparse, const float *steps)
{
    move(sparse, nullptr, steps);
}

/* Kernels read one value to either side of a row, and find zero in the padding there. */
static float *rows_with_margins(sd_arena *arena, size_t count)
{
    float *rows = sd_arena_buffer(arena, count + 2 * SD_LANES);
    if (!rows)
        return nullptr;
    rows[SD_LANES - 1] = rows[SD_LANES + count] = 0;
    return rows + SD_LANES;
}

bool sd_sparse_init(sd_sparse *sparse, size_t window, const sd_signal *signal, sd_pool *pool,
                    sd_arena *arena)
{
    /* With this window and hop the inverse STFT is also the transform's adjoint. */
    *sparse = (sd_sparse){.stft = sd_stft_create(SD_WINDOW_SINE, window, window / 2, pool),
                          .count = signal->channels,
                          .length = signal->length};
    if (!sparse->stft)
        return false;
    size_t stride = sparse->stride = sd_padded(sparse->stft->bins + 1);
    sparse->frames = sd_stft_frames(sparse->stft, signal->length);
    size_t points = sparse->frames * stride;
    for (int n = 0; n < sparse->count; n++)
        sparse->sources[n] = (sd_sparse_source){
            .spectrum = sd_arena_buffer(arena, 2 * points),
            .change = sd_arena_buffer(arena, 2 * points),
            .power = rows_with_margins(arena, points),
            .weight = sd_arena_buffer(arena, points),
            .offset = sd_arena_floats(arena, stride),
            .mean_power = sd_arena_floats(arena, stride),
            .mean_weight = sd_arena_floats(arena, stride),
            .floor = sd_arena_floats(arena, stride),
            .totals = sd_arena_buffer(arena, SD_CHUNKS * sparse->count * stride),
        };
    sparse->valid = sd_arena_floats(arena, stride);
    sparse->scratch =
        sd_arena_floats(arena, SD_LANES + sd_pool_threads(pool) * (stride + SD_LANES));
    if (arena->failed)
        return false;
    sparse->scratch += SD_LANES;
    for (size_t k = 0; k < sparse->stft->bins; k++)
        sparse->valid[k] = 1;
    move(sparse, signal, (const float[STEMD_MAX_MICROPHONES]){});
    return true;
}

static void weighted_frame(void *context, size_t frame, float complex *spectra, int)
{
    const sd_sparse *sparse = context;
    size_t at = frame * sparse->stride, padded = sd_padded(sparse->stft->bins);
    for (int n = 0; n < sparse->count; n++) {
        const sd_sparse_source *self = &sparse->sources[n];
        sd_sparse_kernels()->weigh((float *)(spectra + n * padded), self->spectrum + 2 * at,
                                   self->weight + at, self->offset, padded);
    }
}

void sd_sparse_gradient(sd_sparse *sparse, sd_signal *gradient)
{
    sd_stft_synthesise(sparse->stft, weighted_frame, sparse, gradient->channel, sparse->count,
                       sparse->length);
}

void sd_sparse_curvature(const sd_sparse *sparse, int source, int other, float *row)
{
    const sd_sparse_source *own = &sparse->sources[source], *added = &sparse->sources[other];
    size_t stride = sparse->stride;
    if (source == other) {
        sd_kernels()->multiply(row, own->mean_power, own->mean_weight, stride);
        sd_kernels()->blend(row, 0, row, OWN_CURVATURE_GAIN, stride);
    } else {
        add_totals(sparse, source, other, 1 / (float)sparse->frames, row);
        sd_kernels()->multiply_add(row, added->mean_power, own->offset, stride);
    }
    sd_kernels()->blend(row, 0, row, (float)sparse->frames, stride);
}

static void search_frame(const pass *run, int source, size_t frame, float *, double sums[2],
                         int thread)
{
    const sd_sparse_source *self = &run->sparse->sources[source];
    size_t stride = run->sparse->stride, at = frame * stride;
    analyse(run, source, frame, self->change, thread);
    sd_sparse_kernels()->measure_step(self->spectrum + 2 * at, self->change + 2 * at,
                                      self->weight + at, self->offset, stride, sums);
}

/* Moving by -step changes the cost by at most -2 step sums[0] + step^2 sums[1]. */
void sd_sparse_line_search(sd_sparse *sparse, const sd_signal *change, double *steps)
{
    pass run = {.sparse = sparse, .visit = search_frame, .signal = change};
    run_pass(&run);
    for (int n = 0; n < sparse->count; n++)
        steps[n] = run.sums[0][n][0] / run.sums[0][n][1];
}
