/* The way into the two branches and out of them. Each gets the segment at a mean of zero and a
 * deviation of one, and the sources are the sum of their outputs. */
#include "core/demucs/segment.h"

#include <math.h>
#include <string.h>

static const float EPSILON = 1e-5F;
/* Our STFT's scale over PyTorch's, for a Hann window: sqrt(8 / 3). */
static const float STFT_GAIN = 1.6329932F;
/* Frames at each end that the padding adds, and that the network does not see. */
enum { EXTRA_FRAMES = 2 };

sd_normaliser sd_normaliser_of(const sd_moments *parts, size_t part_count, size_t count,
                               sd_affine affine)
{
    double mean = 0, square = 0;
    for (size_t i = 0; i < part_count; i++) {
        mean += parts[i].sum;
        square += parts[i].squares;
    }
    mean /= (double)count;
    double variance = fmax(square / (double)count - mean * mean, 0);
    return (sd_normaliser){.mean = (float)mean,
                           .gain = (float)(1 / sqrt(variance + EPSILON)),
                           .weight = affine.weight,
                           .bias = affine.bias};
}

/* Samples before the segment, so that frame EXTRA_FRAMES + j is centred within hop j. */
static size_t left_padding(const sd_segment *self)
{
    return self->stft->hop / 2 * 3;
}

static size_t widest_layer(const sd_demucs_shape *shape)
{
    size_t widest = SD_MAX(shape->hidden, 2 * shape->width);
    for (sd_branch branch = 0; branch < SD_BRANCHES; branch++) {
        const sd_grid *levels = shape->levels[branch];
        widest = SD_MAX(widest, sd_grid_points(&levels[shape->depth]));
        widest =
            SD_MAX(widest, 3 * SD_WINOGRAD_POINTS * sd_padded(levels[shape->depth].channels + 1));
        widest = SD_MAX(widest, SD_DEMUCS_KERNEL * shape->sources * levels->channels);
    }
    return sd_padded(widest);
}

stemd_status sd_segment_init(sd_segment *self, const sd_context *context,
                             const sd_demucs_shape *shape, bool may_round)
{
    const sd_grid *spectra = shape->levels[SD_SPECTRAL];
    int threads = sd_pool_threads(context->pool), channels = shape->sources * SD_DEMUCS_CHANNELS;
    size_t hop = shape->fft_size / 4, tile = SD_DEMUCS_TILE * widest_layer(shape);
    *self =
        (sd_segment){.shape = shape,
                     .context = context,
                     .stft = sd_stft_create(SD_WINDOW_HANN, shape->fft_size, hop, context->pool)};
    if (!self->stft)
        return sd_out_of_memory(context->error);
    sd_arena *arena = &self->arena;
    self->padded =
        sd_signal_buffer(arena, channels, spectra->length * hop + 2 * left_padding(self));
    self->spectrogram =
        sd_spectrogram_alloc(arena, spectra->rows, spectra->length + 2 * EXTRA_FRAMES, channels);
    self->tiles = sd_arena_alloc(arena, threads, sizeof *self->tiles);
    for (int thread = 0; self->tiles && thread < threads; thread++)
        self->tiles[thread] = (sd_tile_memory){.in = sd_arena_buffer(arena, tile),
                                               .out = sd_arena_buffer(arena, tile),
                                               .rounded = sd_arena_buffer(arena, tile)};
    sd_unet_alloc(self);
    sd_transformer_alloc(self, may_round);
    return arena->failed ? sd_out_of_memory(context->error) : STEMD_OK;
}

void sd_segment_free(sd_segment *self)
{
    sd_stft_destroy(self->stft);
    sd_arena_free(&self->arena);
    self->stft = nullptr;
}

size_t sd_segment_bytes(const sd_demucs_shape *shape)
{
    enum { PER_TOKEN = 7, PER_SOURCE = 6 * SD_DEMUCS_CHANNELS, WORKING_GRIDS = 3 };
    size_t floats = (size_t)PER_SOURCE * shape->sources * shape->segment, largest = 0;
    for (sd_branch branch = 0; branch < SD_BRANCHES; branch++) {
        const sd_grid *levels = shape->levels[branch], *last = levels + shape->depth;
        for (const sd_grid *grid = levels; grid <= last; grid++) {
            floats += sd_grid_points(grid) * grid->channels;
            largest = SD_MAX(largest, sd_grid_points(grid) * grid->channels);
        }
        floats += PER_TOKEN * sd_grid_points(last) * shape->width;
    }
    return (floats + WORKING_GRIDS * largest) * sizeof(float);
}

/* One branch's input on its way in, or its output on its way out. */
typedef struct {
    sd_segment *segment;
    const sd_grid *grid;
    const sd_signal *mix;
    sd_moments moments[SD_CHUNKS];
    float mean, deviation, gain;
} passage;

static void take_spectra(void *context, size_t bin, int)
{
    const passage *way = context;
    const sd_spectrogram *from = &way->segment->spectrogram;
    for (size_t part = 0; part < way->grid->channels; part++) {
        const float *row = sd_spectrogram_row(from, bin, 0) + part * from->stride + EXTRA_FRAMES;
        for (size_t t = 0; t < way->grid->length; t++)
            sd_grid_at(way->grid, bin, t)[part] = row[t];
    }
}

static void take_samples(void *context, size_t chunk, int)
{
    const passage *way = context;
    size_t t, end;
    for (sd_chunk_range(way->grid->length, chunk, &t, &end); t < end; t++)
        for (int c = 0; c < SD_DEMUCS_CHANNELS; c++)
            sd_grid_at(way->grid, 0, t)[c] = way->mix->channel[c][t];
}

static void measure_chunk(void *context, size_t chunk, int)
{
    passage *way = context;
    size_t first, end;
    sd_chunk_range(sd_grid_points(way->grid) * way->grid->channels, chunk, &first, &end);
    way->moments[chunk] = sd_demucs_kernels()->moments(way->grid->values + first, end - first);
}

static void standardise_chunk(void *context, size_t chunk, int)
{
    const passage *way = context;
    size_t i, end;
    float mean = way->mean, gain = way->gain;
    for (sd_chunk_range(sd_grid_points(way->grid) * way->grid->channels, chunk, &i, &end); i < end;
         i++)
        way->grid->values[i] = (way->grid->values[i] - mean) * gain;
}

static void standardise(passage *way, float epsilon)
{
    sd_pool *pool = way->segment->context->pool;
    double count = (double)(sd_grid_points(way->grid) * way->grid->channels), sum = 0, squares = 0;
    sd_pool_run(pool, SD_CHUNKS, measure_chunk, way);
    for (int chunk = 0; chunk < SD_CHUNKS; chunk++) {
        sum += way->moments[chunk].sum;
        squares += way->moments[chunk].squares;
    }
    way->mean = (float)(sum / count);
    way->deviation = (float)sqrt(fmax(squares - sum * sum / count, 0) / (count - 1));
    way->gain = 1 / (epsilon + way->deviation);
    sd_pool_run(pool, SD_CHUNKS, standardise_chunk, way);
}

/* With the segment mirrored at both ends. */
static void analyse(sd_segment *self, const sd_signal *mix)
{
    sd_signal padded = self->padded;
    size_t left = left_padding(self), last = left + mix->length - 1;
    padded.channels = mix->channels;
    for (int c = 0; c < mix->channels; c++) {
        float *samples = padded.channel[c];
        memcpy(samples + left, mix->channel[c], mix->length * sizeof *samples);
        for (size_t t = 0; t < left; t++)
            samples[t] = samples[2 * left - t];
        for (size_t t = last + 1; t < padded.length; t++)
            samples[t] = samples[2 * last - t];
    }
    sd_stft_forward(self->stft, &padded, &self->spectrogram);
}

static void give_spectra(void *context, size_t bin, size_t frame, size_t, size_t count,
                         sd_view points)
{
    const passage *way = context;
    const sd_spectrogram *to = &way->segment->spectrogram;
    for (int part = 0; part < 2 * to->channels; part++) {
        float *row = sd_spectrogram_row(to, bin, 0) + part * to->stride, *own = row + EXTRA_FRAMES;
        if (!frame) {
            memset(row, 0, EXTRA_FRAMES * sizeof *row);
            memset(own + way->grid->length, 0,
                   (to->stride - EXTRA_FRAMES - way->grid->length) * sizeof *row);
        }
        for (size_t i = 0; i < count; i++)
            own[frame + i] = points.values[i * points.stride + part] * way->deviation + way->mean;
    }
}

static void add_samples(void *context, size_t, size_t position, size_t step, size_t count,
                        sd_view points)
{
    const passage *way = context;
    const sd_segment *self = way->segment;
    for (int c = 0; c < self->padded.channels; c++) {
        float *samples = self->padded.channel[c] + left_padding(self) + position;
        for (size_t i = 0; i < count; i++)
            samples[i * step] += points.values[i * points.stride + c] * way->deviation + way->mean;
    }
}

stemd_status sd_segment_run(sd_segment *self, const sd_signal *mix, sd_signal *sources)
{
    assert(mix->channels == SD_DEMUCS_CHANNELS && mix->length == self->shape->segment);
    sd_pool *pool = self->context->pool;
    int depth = self->shape->depth;
    passage spectral = {.segment = self, .grid = self->levels[SD_SPECTRAL]},
            temporal = {.segment = self, .grid = self->levels[SD_TEMPORAL], .mix = mix};
    analyse(self, mix);
    sd_pool_run(pool, spectral.grid->rows, take_spectra, &spectral);
    standardise(&spectral, STFT_GAIN * EPSILON);
    sd_pool_run(pool, SD_CHUNKS, take_samples, &temporal);
    standardise(&temporal, EPSILON);

    for (sd_branch branch = 0; branch < SD_BRANCHES; branch++)
        for (int level = 0; level < depth; level++)
            SD_TRY(sd_encode(self, branch, level));
    SD_TRY(sd_transform(self));
    for (int level = depth; level--;)
        SD_TRY(sd_decode(self, SD_SPECTRAL, level, give_spectra, &spectral));
    sd_stft_inverse(self->stft, &self->spectrogram, &self->padded);
    for (int level = depth; level--;)
        SD_TRY(sd_decode(self, SD_TEMPORAL, level, add_samples, &temporal));
    *sources = sd_signal_part(&self->padded, left_padding(self), mix->length);
    return STEMD_OK;
}
