/* The transformer between the U-Nets' halves. Its layers alternate between attention within each
 * branch and attention to the other. */
#include "core/demucs/segment.h"
#include "core/kernels/kernels.h"

#include <cblas.h>
#include <math.h>
#include <string.h>

enum { TILE = SD_DEMUCS_TILE };

typedef struct {
    sd_segment *segment;
    sd_branch branch;
    const sd_transformer_layer *layer;
    sd_tokens *own, *heard; /* whose queries, and whose keys and values */
    sd_normaliser normaliser;
} job;

/* One tile of some tokens. */
typedef struct {
    size_t count, width;
    sd_view values, queries, in, out; /* the last two are the thread's own */
    float *rounded;
} tile;

static tile tile_of(const job *run, const sd_tokens *tokens, size_t index, int thread)
{
    const sd_tile_memory *memory = &run->segment->tiles[thread];
    size_t width = run->segment->shape->width, at = index * TILE * width;
    return (tile){.count = SD_MIN(TILE, tokens->count - index * TILE),
                  .width = width,
                  .values = {.values = tokens->values + at, .stride = width},
                  .queries = {.values = tokens->queries + index * TILE * sd_padded(width),
                              .stride = sd_padded(width)},
                  .in = {.values = memory->in, .stride = sd_padded(width)},
                  .out = {.values = memory->out, .stride = sd_padded(width)},
                  .rounded = memory->rounded};
}

static void layer_norm(const tile *part, sd_view in, sd_view out, sd_affine affine)
{
    const sd_demucs_kernels_table *kernels = sd_demucs_kernels();
    for (size_t i = 0; i < part->count; i++, in.values += in.stride, out.values += out.stride) {
        sd_moments moments = kernels->moments(in.values, part->width);
        sd_normaliser by = sd_normaliser_of(&moments, 1, part->width, affine);
        kernels->normalise(in, out, 1, part->width, &by);
    }
}

static void add_rows(sd_view to, sd_view from, size_t count, size_t size)
{
    for (size_t i = 0; i < count; i++)
        sd_kernels()->blend(to.values + i * to.stride, 1, from.values + i * from.stride, 1, size);
}

static sd_view bottom_points(const job *run, size_t index)
{
    const sd_grid *grid = &run->segment->levels[run->branch][run->segment->shape->depth];
    return (sd_view){.values = sd_grid_at(grid, 0, index * TILE), .stride = grid->channels};
}

static void enter(void *context, size_t index, int thread)
{
    const job *run = context;
    const sd_branch_weights *weights = &run->segment->weights->branches[run->branch];
    tile part = tile_of(run, run->own, index, thread);
    sd_view points = bottom_points(run, index);
    if (run->segment->shape->projects) {
        sd_dense_apply(&weights->up, points, part.count, part.out, part.rounded);
        points = part.out;
    }
    layer_norm(&part, points, part.values, weights->in_norm);
    sd_kernels()->blend(part.values.values, 1, run->own->positions + index * TILE * part.width,
                        (float)run->segment->shape->position_gain, part.count * part.width);
}

static void leave(void *context, size_t index, int thread)
{
    const job *run = context;
    const sd_dense *down = &run->segment->weights->branches[run->branch].down;
    tile part = tile_of(run, run->own, index, thread);
    sd_view points = bottom_points(run, index), made = part.values;
    if (run->segment->shape->projects) {
        made = (sd_view){.values = part.out.values, .stride = down->columns};
        sd_dense_apply(down, part.values, part.count, made, part.rounded);
    }
    add_rows(points, made, part.count, points.stride);
}

/* The first tasks make queries, and the rest keys and values. */
static void project(void *context, size_t index, int thread)
{
    const job *run = context;
    size_t query_tiles = sd_demucs_tiles(run->own->count);
    bool asks = index < query_tiles;
    index -= asks ? 0 : query_tiles;
    tile part = tile_of(run, asks ? run->own : run->heard, index, thread);
    sd_view pairs = run->heard->keys_and_values;
    pairs.values += asks ? 0 : index * TILE * pairs.stride;
    layer_norm(&part, part.values, part.in, asks ? run->layer->query_norm : run->layer->key_norm);
    sd_dense_apply(asks ? &run->layer->query : &run->layer->key_value, part.in, part.count,
                   asks ? part.queries : pairs, part.rounded);
}

/* Keys are the weights of a layer with an output for each token, and values of one with an input
 * for each. */
static void pack_head(void *context, size_t head, int thread)
{
    const job *run = context;
    const sd_tile_memory *memory = &run->segment->tiles[thread];
    const sd_tokens *tokens = run->heard;
    size_t size = tokens->key_layers->inputs, stride = tokens->keys_and_values.stride;
    const float *keys = tokens->keys_and_values.values + head * size,
                *values = keys + run->segment->shape->width;
    for (size_t i = 0; i < tokens->count; i++)
        sd_dense_set(&tokens->key_layers[head], i, keys + i * stride, memory->rounded);
    for (size_t first = 0; first < size; first += SD_LANES) {
        size_t count = SD_MIN(SD_LANES, size - first);
        cblas_somatcopy(CblasRowMajor, CblasTrans, (int)tokens->count, (int)count, 1,
                        values + first, (int)stride, memory->in, (int)tokens->count);
        for (size_t i = 0; i < count; i++)
            sd_dense_set(&tokens->value_layers[head], first + i, memory->in + i * tokens->count,
                         memory->rounded);
    }
}

/* Replaces one head's part of a tile of queries by what they attend to. */
static void attend(void *context, size_t index, int thread)
{
    const job *run = context;
    size_t tiles = sd_demucs_tiles(run->own->count), head = index / tiles;
    const sd_dense *keys = &run->heard->key_layers[head], *values = &run->heard->value_layers[head];
    tile part = tile_of(run, run->own, index % tiles, thread);
    sd_view queries = part.queries, scores = {.values = part.in.values, .stride = keys->columns};
    queries.values += head * keys->inputs;
    float totals[TILE];
    sd_dense_apply(keys, queries, part.count, scores, part.rounded);
    for (size_t i = 0; i < part.count; i++)
        totals[i] = sd_demucs_kernels()->odds(scores.values + i * scores.stride, scores.stride);
    sd_dense_apply(values, scores, part.count, part.out, part.rounded);
    for (size_t i = 0; i < part.count; i++)
        sd_kernels()->blend(queries.values + i * queries.stride, 0,
                            part.out.values + i * part.out.stride, 1 / totals[i], values->outputs);
}

static void feed_forward(void *context, size_t index, int thread)
{
    const job *run = context;
    const sd_transformer_layer *layer = run->layer;
    tile part = tile_of(run, run->own, index, thread);
    sd_view hidden = {.values = part.out.values, .stride = layer->widen.columns};
    sd_dense_apply(&layer->out, part.queries, part.count, part.in, part.rounded);
    add_rows(part.values, part.in, part.count, part.width);
    layer_norm(&part, part.values, part.in, layer->feed_norm);
    sd_dense_apply(&layer->widen, part.in, part.count, hidden, part.rounded);
    sd_demucs_kernels()->gelu(hidden, hidden, 1, part.count * hidden.stride, false);
    sd_dense_apply(&layer->narrow, hidden, part.count, part.in, part.rounded);
    add_rows(part.values, part.in, part.count, part.width);
    run->own->moments[index] =
        sd_demucs_kernels()->moments(part.values.values, part.count * part.width);
}

static void normalise_together(void *context, size_t index, int thread)
{
    const job *run = context;
    tile part = tile_of(run, run->own, index, thread);
    sd_demucs_kernels()->normalise(part.values, part.values, part.count, part.width,
                                   &run->normaliser);
}

static stemd_status run_layer(job runs[SD_BRANCHES], int number)
{
    sd_segment *self = runs->segment;
    sd_pool *pool = self->context->pool;
    /* Both branches hear each other as they were before the layer. */
    for (job *run = runs; run < runs + SD_BRANCHES; run++) {
        run->layer = &self->weights->branches[run->branch].layers[number];
        run->heard = &self->tokens[run->branch != run->layer->cross];
        sd_pool_run(pool, sd_demucs_tiles(run->own->count) + sd_demucs_tiles(run->heard->count),
                    project, run);
        sd_pool_run(pool, self->shape->heads, pack_head, run);
    }
    for (job *run = runs; run < runs + SD_BRANCHES; run++) {
        size_t tiles = sd_demucs_tiles(run->own->count);
        SD_TRY(sd_segment_step(self, self->shape->heads * tiles, attend, run));
        SD_TRY(sd_segment_step(self, tiles, feed_forward, run));
        run->normaliser = sd_normaliser_of(
            run->own->moments, tiles, run->own->count * self->shape->width, run->layer->out_norm);
        sd_pool_run(pool, tiles, normalise_together, run);
    }
    return STEMD_OK;
}

stemd_status sd_transform(sd_segment *self)
{
    job runs[SD_BRANCHES];
    for (sd_branch branch = 0; branch < SD_BRANCHES; branch++) {
        runs[branch] = (job){.segment = self, .branch = branch, .own = &self->tokens[branch]};
        sd_pool_run(self->context->pool, sd_demucs_tiles(runs[branch].own->count), enter,
                    &runs[branch]);
    }
    for (int number = 0; number < self->shape->layers; number++)
        SD_TRY(run_layer(runs, number));
    for (job *run = runs; run < runs + SD_BRANCHES; run++)
        sd_pool_run(self->context->pool, sd_demucs_tiles(run->own->count), leave, run);
    return STEMD_OK;
}

/* Sinusoids of the position: for the spectral branch, of time in the first half of the channels and
 * of frequency in the second. */
static void fill_positions(void *context, size_t branch, int)
{
    const sd_segment *self = context;
    const sd_grid *grid = &self->levels[branch][self->shape->depth];
    size_t width = self->shape->width, half = width / 2;
    for (size_t pair = 0; pair < half; pair++) {
        bool spectral = branch == SD_SPECTRAL;
        size_t sine = spectral ? 2 * pair : half + pair, cosine = spectral ? sine + 1 : pair;
        double place =
            spectral ? (double)(sine % half) / (double)half : (double)pair / (double)(half - 1);
        double complex turn = cexp(I * pow(self->shape->max_period, -place)), by_row = 1;
        float *values = self->tokens[branch].positions;
        for (size_t row = 0; row < grid->rows; row++, by_row *= turn) {
            double complex by_time = 1;
            for (size_t t = 0; t < grid->length; t++, by_time *= turn, values += width) {
                double complex phasor = spectral && sine >= half ? by_row : by_time;
                values[sine] = (float)cimag(phasor);
                values[cosine] = (float)creal(phasor);
            }
        }
    }
}

void sd_transformer_alloc(sd_segment *self, bool may_round)
{
    const sd_demucs_shape *shape = self->shape;
    sd_arena *arena = &self->arena;
    size_t width = shape->width, head_size = width / shape->heads;
    /* With a power of two, a head's columns would all share a few cache sets. */
    size_t stride = sd_padded(2 * width) + SD_LANES;
    for (sd_branch branch = 0; branch < SD_BRANCHES; branch++) {
        size_t count = sd_grid_points(&shape->levels[branch][shape->depth]);
        sd_tokens *tokens = &self->tokens[branch];
        *tokens = (sd_tokens){
            .count = count,
            .values = sd_arena_buffer(arena, count * width),
            .positions = sd_arena_buffer(arena, count * width),
            .queries = sd_arena_buffer(arena, count * sd_padded(width)),
            .keys_and_values = {.values = sd_arena_buffer(arena, count * stride), .stride = stride},
            .key_layers = sd_arena_alloc(arena, shape->heads, sizeof(sd_dense)),
            .value_layers = sd_arena_alloc(arena, shape->heads, sizeof(sd_dense)),
            .moments = sd_arena_alloc(arena, sd_demucs_tiles(count), sizeof(sd_moments))};
        for (int head = 0; !arena->failed && head < shape->heads; head++) {
            tokens->key_layers[head] = sd_dense_alloc(head_size, count, may_round, arena);
            tokens->value_layers[head] = sd_dense_alloc(count, head_size, may_round, arena);
            for (size_t i = count; !arena->failed && i < sd_padded(count); i++)
                tokens->key_layers[head].bias[i] = -INFINITY; /* nothing attends to the padding */
        }
    }
    if (!arena->failed)
        sd_pool_run(self->context->pool, SD_BRANCHES, fill_positions, self);
}
