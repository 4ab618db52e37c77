/* The encoder and decoder layers. The spectral branch strides over rows, and the temporal one along
 * its only row. */
#include "core/demucs/segment.h"
#include "core/kernels/kernels.h"
#include "core/kernels/product_kernels.h"

#include <string.h>

enum { TILE = SD_DEMUCS_TILE, PADDING = SD_DEMUCS_KERNEL / 4 };

/* Along one axis, output i reads the inputs from i stride - padding on. */
typedef struct {
    size_t taps, stride, padding;
} axis;

static const axis POINTWISE = {.taps = 1, .stride = 1},
                  NEIGHBOURS = {.taps = 3, .stride = 1, .padding = 1},
                  WINOGRAD = {.taps = SD_WINOGRAD_POINTS,
                              .stride = SD_WINOGRAD_OUTPUTS,
                              .padding = 1},
                  STRIDED = {.taps = SD_DEMUCS_KERNEL,
                             .stride = SD_DEMUCS_STRIDE,
                             .padding = PADDING},
                  TRANSPOSED = {.taps = 2, .stride = 1, .padding = 1};

typedef struct job job;
/* Works on `count` points from `first` on, in one row. */
typedef void tile_function(const job *run, size_t first, size_t count,
                           const sd_tile_memory *memory);

struct job {
    sd_segment *segment;
    const sd_unet_layer *layer;
    sd_branch branch;
    int level;
    sd_grid in, out;
    sd_point_sink *sink;
    void *sink_context;

    /* Set for each row. Threads take a spectral row each, and share the temporal one's tiles. */
    size_t row, length;
    int thread;
    tile_function *function;
    int dconv;
    sd_view compressed, expanded;
    sd_moments *moments;
    sd_normaliser normaliser;
};

/* Each point's taps side by side, with zeros beyond the edges. */
static void gather(const sd_grid *in, axis rows, axis along, size_t row, size_t first, size_t count,
                   float *patches)
{
    size_t size = along.taps * in->channels;
    for (size_t i = first; i < first + count; i++) {
        size_t start = i * along.stride, before = along.padding - SD_MIN(along.padding, start),
               from = start + before - along.padding,
               inside = SD_MIN(along.taps - before, in->length - SD_MIN(from, in->length));
        for (size_t r = 0; r < rows.taps; r++, patches += size) {
            size_t from_row =
                row * rows.stride + r - rows.padding; /* above the top, it wraps round */
            if (from_row >= in->rows || inside < along.taps)
                memset(patches, 0, size * sizeof *patches);
            if (from_row < in->rows && inside)
                memcpy(patches + before * in->channels, sd_grid_at(in, from_row, from),
                       inside * in->channels * sizeof *patches);
        }
    }
}

static sd_view points_of(const sd_grid *grid, size_t row, size_t first)
{
    return (sd_view){.values = sd_grid_at(grid, row, first), .stride = grid->channels};
}

static sd_view from_row(sd_view rows, size_t first)
{
    rows.values += first * rows.stride;
    return rows;
}

/* Of run->in, along the axis that the branch strides over. */
static sd_view convolve(const job *run, const sd_dense *dense, axis taps, size_t first,
                        size_t count, const sd_tile_memory *memory)
{
    bool spectral = run->branch == SD_SPECTRAL;
    sd_view out = {.values = memory->out, .stride = dense->columns};
    gather(&run->in, spectral ? taps : POINTWISE, spectral ? POINTWISE : taps, run->row, first,
           count, memory->in);
    sd_dense_apply(dense, (sd_view){.values = memory->in, .stride = dense->inputs}, count, out,
                   memory->rounded);
    return out;
}

static void run_tile(void *context, size_t tile, int thread)
{
    const job *run = context;
    size_t first = tile * TILE;
    run->function(run, first, SD_MIN(TILE, run->length - first),
                  &run->segment->tiles[run->thread + thread]);
}

static void each_tile(job *run, tile_function *function)
{
    run->function = function;
    sd_pool_run(run->branch == SD_TEMPORAL ? run->segment->context->pool : nullptr,
                sd_demucs_tiles(run->length), run_tile, run);
}

/* ---- DConv: a dilated residual branch, normalised over its whole row ---- */

static void compress(const job *run, size_t first, size_t count, const sd_tile_memory *memory)
{
    const sd_dconv *dconv = &run->layer->dconvs[run->dconv];
    size_t dilation = 1U << run->dconv, size = dconv->expand.inputs,
           from = first - SD_MIN(first, dilation),
           end = SD_MIN(first + count + dilation, run->length);
    sd_view taps = {.values = memory->out, .stride = dconv->compress.columns},
            sums = from_row(run->compressed, first);
    sd_dense_apply(&dconv->compress, points_of(&run->out, run->row, from), end - from, taps,
                   memory->rounded);
    for (size_t t = first; t < first + count; t++) {
        float *sum = from_row(run->compressed, t).values;
        memcpy(sum, dconv->compress_bias, sums.stride * sizeof *sum);
        for (size_t tap = 0, at = t - dilation; tap < 3; tap++, at += dilation)
            for (size_t c = 0; at < end && c < size; c++)
                sum[c] += taps.values[(at - from) * taps.stride + tap * size + c];
    }
    run->moments[first / TILE] = sd_demucs_kernels()->moments(sums.values, count * sums.stride);
}

static void expand(const job *run, size_t first, size_t count, const sd_tile_memory *memory)
{
    const sd_demucs_kernels_table *kernels = sd_demucs_kernels();
    sd_view hidden = from_row(run->compressed, first), gates = from_row(run->expanded, first);
    kernels->normalise(hidden, hidden, count, hidden.stride, &run->normaliser);
    kernels->gelu(hidden, hidden, 1, count * hidden.stride, false);
    sd_dense_apply(&run->layer->dconvs[run->dconv].expand, hidden, count, gates, memory->rounded);
    run->moments[first / TILE] = kernels->moments(gates.values, count * gates.stride);
}

static void add_gated(const job *run, size_t first, size_t count, const sd_tile_memory *)
{
    sd_demucs_kernels()->glu(from_row(run->expanded, first), points_of(&run->out, run->row, first),
                             count, run->out.channels, &run->normaliser);
}

static void run_dconvs(job *run)
{
    const sd_segment *segment = run->segment;
    size_t tiles = sd_demucs_tiles(run->length), place = run->thread * run->length;
    run->moments = segment->moments + run->thread * tiles;
    for (run->dconv = 0; run->dconv < run->layer->dconv_count; run->dconv++) {
        const sd_dconv *dconv = &run->layer->dconvs[run->dconv];
        run->compressed = from_row(
            (sd_view){.values = segment->compressed, .stride = sd_padded(dconv->expand.inputs)},
            place);
        run->expanded = from_row(
            (sd_view){.values = segment->expanded, .stride = dconv->expand.columns}, place);
        each_tile(run, compress);
        run->normaliser = sd_normaliser_of(run->moments, tiles, run->length * dconv->expand.inputs,
                                           dconv->compressed);
        each_tile(run, expand);
        run->normaliser = sd_normaliser_of(run->moments, tiles, run->length * dconv->expand.outputs,
                                           dconv->expanded);
        each_tile(run, add_gated);
    }
}

/* ---- Encoder ---- */

static void stride_down(const job *run, size_t first, size_t count, const sd_tile_memory *memory)
{
    sd_demucs_kernels()->gelu(convolve(run, &run->layer->strided, STRIDED, first, count, memory),
                              points_of(&run->out, run->row, first), count, run->out.channels,
                              false);
}

static void rewrite_points(const job *run, size_t first, size_t count, const sd_tile_memory *memory)
{
    const sd_segment *segment = run->segment;
    const float *embedding = segment->weights->embedding;
    size_t channels = run->out.channels;
    sd_view points = points_of(&run->out, run->row, first),
            gates = {.values = memory->out, .stride = run->layer->rewrite->columns};
    sd_dense_apply(run->layer->rewrite, points, count, gates, memory->rounded);
    sd_demucs_kernels()->glu(gates, points, count, channels, nullptr);
    for (size_t i = 0; embedding && run->branch == SD_SPECTRAL && !run->level && i < count; i++)
        sd_kernels()->blend(points.values + i * channels, 1, embedding + run->row * channels,
                            (float)segment->shape->embedding_gain, channels);
}

static job row_job(const job *layer, size_t row, size_t length, int thread)
{
    job run = *layer;
    run.row = row;
    run.length = length;
    run.thread = thread;
    return run;
}

static void encode_row(void *layer, size_t row, int thread)
{
    job run = row_job(layer, row, ((const job *)layer)->out.length, thread);
    each_tile(&run, stride_down);
    run_dconvs(&run);
    each_tile(&run, rewrite_points);
}

/* A task may not call into its own pool, so the temporal row is not one. */
static stemd_status each_row(job *layer, size_t rows, sd_task task)
{
    if (layer->branch == SD_TEMPORAL)
        task(layer, 0, 0);
    return sd_segment_step(layer->segment, layer->branch == SD_TEMPORAL ? 0 : rows, task, layer);
}

stemd_status sd_encode(sd_segment *self, sd_branch branch, int level)
{
    job layer = {.segment = self,
                 .layer = &self->weights->branches[branch].encoder[level],
                 .branch = branch,
                 .level = level,
                 .in = self->levels[branch][level],
                 .out = self->levels[branch][level + 1]};
    return each_row(&layer, layer.out.rows, encode_row);
}

/* ---- Decoder ---- */

/* Here `first` and `count` are in groups of SD_WINOGRAD_OUTPUTS points. */
static void rewrite_neighbours(const job *run, size_t first, size_t count,
                               const sd_tile_memory *memory)
{
    enum { POINTS = SD_WINOGRAD_POINTS, OUTPUTS = SD_WINOGRAD_OUTPUTS };
    const sd_dense *points = run->layer->rewrite;
    axis rows = run->branch == SD_SPECTRAL ? NEIGHBOURS : POINTWISE;
    size_t channels = run->in.channels, columns = points->columns,
           apart = count * points->inputs + SD_LANES;
    gather(&run->in, rows, WINOGRAD, run->row, first, count, memory->out);
    /* Whole vectors may run past the channels, into a place that is filled later. */
    sd_operands spread = sd_dense_operands(POINTS, sd_padded(channels), POINTS, SD_WINOGRAD_B,
                                           memory->out, memory->in);
    spread.b_stride = channels;
    spread.out_stride = apart;
    for (size_t i = 0; i < count * rows.taps;
         i++, spread.b += POINTS * channels, spread.out += channels)
        sd_product_kernels()->multiply(&spread);
    for (size_t point = 0; point < POINTS; point++)
        sd_dense_apply(
            &points[point],
            (sd_view){.values = memory->in + point * apart, .stride = points->inputs}, count,
            (sd_view){.values = memory->out + point * columns, .stride = POINTS * columns},
            memory->rounded);
    sd_operands join =
        sd_dense_operands(OUTPUTS, columns, POINTS, SD_WINOGRAD_A, memory->out, memory->in);
    for (size_t t = first * OUTPUTS; count--; t += OUTPUTS, join.b += POINTS * columns) {
        sd_product_kernels()->multiply(&join);
        sd_demucs_kernels()->glu((sd_view){.values = join.out, .stride = columns},
                                 points_of(&run->out, run->row, t),
                                 SD_MIN(OUTPUTS, run->out.length - t), channels, nullptr);
    }
}

static void rewrite_row(void *context, size_t row, int thread)
{
    const job *layer = context;
    job run = row_job(layer, row,
                      (layer->out.length + SD_WINOGRAD_OUTPUTS - 1) / SD_WINOGRAD_OUTPUTS, thread);
    each_tile(&run, rewrite_neighbours);
    run.length = layer->out.length;
    run_dconvs(&run);
}

/* Inputs i - 1 and i give the outputs from i stride - padding on. */
static void stride_up(const job *run, size_t first, size_t count, const sd_tile_memory *memory)
{
    const sd_grid *out = &run->out;
    size_t channels = run->layer->strided.outputs / SD_DEMUCS_STRIDE;
    sd_view phases = convolve(run, &run->layer->strided, TRANSPOSED, first, count, memory);
    for (size_t phase = 0; phase < SD_DEMUCS_STRIDE; phase++, phases.values += channels) {
        size_t row = run->row * SD_DEMUCS_STRIDE + phase - PADDING, position = first, step = 1,
               skipped = 0;
        if (run->branch == SD_TEMPORAL) {
            row = 0;
            step = SD_DEMUCS_STRIDE;
            skipped = !first && phase < PADDING;
            position = (first + skipped) * step + phase - PADDING;
        }
        if (row >= out->rows || position >= out->length)
            continue;
        size_t inside = SD_MIN(count - skipped, (out->length - position + step - 1) / step);
        if (run->level)
            sd_demucs_kernels()->gelu(
                from_row(phases, skipped),
                (sd_view){.values = sd_grid_at(out, row, position), .stride = step * channels},
                inside, channels, true);
        else
            run->sink(run->sink_context, row, position, step, inside, from_row(phases, skipped));
    }
}

static void stride_up_row(void *context, size_t row, int thread)
{
    const job *layer = context;
    job run = row_job(layer, row, layer->in.length + (layer->branch == SD_TEMPORAL), thread);
    each_tile(&run, stride_up);
}

stemd_status sd_decode(sd_segment *self, sd_branch branch, int level, sd_point_sink *sink,
                       void *context)
{
    job layer = {.segment = self,
                 .layer = &self->weights->branches[branch].decoder[level],
                 .branch = branch,
                 .level = level,
                 .in = self->levels[branch][level + 1],
                 .out = self->levels[branch][level + 1],
                 .sink = sink,
                 .sink_context = context};
    layer.out.values = self->decoded;
    SD_TRY(each_row(&layer, layer.out.rows, rewrite_row));
    layer.in = layer.out;
    layer.out = self->levels[branch][level];
    return each_row(&layer, layer.in.rows + 1, stride_up_row);
}

void sd_unet_alloc(sd_segment *self)
{
    const sd_demucs_shape *shape = self->shape;
    size_t decoded = 0, compressed = 0, expanded = 0, tiles = 0;
    for (sd_branch branch = 0; branch < SD_BRANCHES; branch++)
        for (int level = 0; level <= shape->depth; level++) {
            sd_grid *grid = &self->levels[branch][level];
            *grid = shape->levels[branch][level];
            grid->values = sd_arena_buffer(&self->arena, sd_grid_points(grid) * grid->channels);
            size_t rows = branch == SD_SPECTRAL ? sd_pool_threads(self->context->pool) : 1,
                   points = level ? rows * grid->length : 0;
            decoded = SD_MAX(decoded, sd_grid_points(grid) * grid->channels);
            compressed =
                SD_MAX(compressed, points * sd_padded(sd_dconv_channels(shape, grid->channels)));
            expanded = SD_MAX(expanded, points * sd_padded(2 * grid->channels));
            tiles = SD_MAX(tiles, rows * sd_demucs_tiles(grid->length));
        }
    self->decoded = sd_arena_buffer(&self->arena, decoded);
    self->compressed = sd_arena_buffer(&self->arena, compressed);
    self->expanded = sd_arena_buffer(&self->arena, expanded);
    self->moments = sd_arena_alloc(&self->arena, tiles, sizeof *self->moments);
}
