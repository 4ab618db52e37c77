#include "core/source/flat.h"

#include "core/source/source_kernels.h"

#include <math.h>
#include <string.h>

static void repeat_row(const sd_tile *tile, int output, const float *row)
{
    float *weights = sd_tile_rows(tile, tile->weights, output);
    for (size_t b = 0; b < tile->bins; b++)
        memcpy(weights + b * tile->stride, row, tile->stride * sizeof *row);
}

void sd_background_weigh(const sd_tile *tile, int first_output)
{
    for (int n = first_output; n < tile->outputs; n++)
        repeat_row(tile, n, tile->valid);
}

double sd_background_cost(const sd_tile *tile, int first_output)
{
    double cost = 0;
    for (int n = first_output; n < tile->outputs; n++)
        cost += sd_dot(sd_tile_rows(tile, tile->power, n), sd_tile_rows(tile, tile->weights, n),
                       tile->bins * tile->stride);
    return cost;
}

typedef struct {
    sd_source_model base;
    int sources;
    size_t frames, stride;
    float *weights; /* sources x stride */
    float *energy;  /* SD_CHUNKS x sources x stride */
} flat_model;

static void weigh(sd_source_model *base, const sd_tile *tile)
{
    flat_model *model = (flat_model *)base;
    for (int n = 0; n < model->sources; n++)
        repeat_row(tile, n, model->weights + n * tile->stride);
    sd_background_weigh(tile, model->sources);
}

static double observe(sd_source_model *base, const sd_tile *tile)
{
    flat_model *model = (flat_model *)base;
    for (int n = 0; n < model->sources; n++)
        sd_source_kernels()->add_rows(sd_tile_shape(tile), sd_tile_rows(tile, tile->power, n),
                                      model->energy +
                                          (tile->chunk * model->sources + n) * tile->stride);
    return sd_background_cost(tile, model->sources);
}

static double conclude(sd_source_model *base)
{
    flat_model *model = (flat_model *)base;
    size_t count = model->sources * model->stride;
    double cost = 0;
    memset(model->weights, 0, count * sizeof(float));
    sd_source_kernels()->add_rows((sd_rows){SD_CHUNKS, count, nullptr}, model->energy,
                                  model->weights);
    memset(model->energy, 0, SD_CHUNKS * count * sizeof(float));
    for (float *row = model->weights; row < model->weights + count; row += model->stride)
        for (size_t j = 0; j < model->frames; j++) {
            float norm = sqrtf(row[j] + 1e-30F);
            cost += 2 * norm;
            row[j] = 1 / norm;
        }
    return cost;
}

sd_source_model *sd_flat_model(const sd_spectrogram *x, int sources, sd_arena *arena)
{
    flat_model *model = sd_arena_alloc(arena, 1, sizeof *model);
    float *weights = sd_arena_floats(arena, sources * x->stride);
    float *energy = sd_arena_floats(arena, SD_CHUNKS * sources * x->stride);
    if (arena->failed)
        return nullptr;
    *model = (flat_model){
        .base = {.weigh = weigh, .observe = observe, .conclude = conclude, .ignores_power = true},
        .sources = sources,
        .frames = x->frames,
        .stride = x->stride,
        .weights = weights,
        .energy = energy};
    return &model->base;
}
