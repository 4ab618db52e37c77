#include "core/spatial/diagonal.h"

#include "core/kernels/kernels.h"

#include <string.h>

/* A tile's scratch holds two spare groups of rows, each source's variance, and for each output its
 * variance, which `find_update_terms` turns into the numerator of the updates. */
enum { SPARE = 0, SOURCES = 2, OUTPUTS = SOURCES + STEMD_MAX_SOURCES };

static const sd_ggd GAUSSIAN = {.beta = 2, .domain = 2};

static float *rows(const sd_tile *tile, int group)
{
    return sd_tile_rows(tile, tile->scratch, group);
}

static void model_outputs(const sd_diagonal *model, const sd_tile *tile)
{
    for (int n = 0; n < model->nmf->sources; n++)
        sd_nmf_rows(model->nmf, n, tile, rows(tile, SOURCES + n));
    for (int m = 0; m < model->outputs; m++)
        sd_kernels()->combine(rows(tile, SOURCES), SD_TILE_BINS * tile->stride, &model->gains[0][m],
                              STEMD_MAX_MICROPHONES, model->nmf->sources, tile->bins * tile->stride,
                              rows(tile, OUTPUTS + m));
}

static void find_update_terms(const sd_tile *tile, bool numerators, double *cost)
{
    for (int m = 0; m < tile->outputs; m++)
        sd_source_kernels()->ggd_terms(
            sd_tile_shape(tile), GAUSSIAN, sd_tile_rows(tile, tile->power, m),
            rows(tile, OUTPUTS + m),
            (sd_ggd_terms){.weights = sd_tile_rows(tile, tile->weights, m),
                           .numerator = numerators ? rows(tile, OUTPUTS + m) : nullptr,
                           .denominator = nullptr,
                           .cost = cost});
}

static void weigh(sd_source_model *base, const sd_tile *tile)
{
    model_outputs((sd_diagonal *)base, tile);
    if (!base->needs_another_pass)
        find_update_terms(tile, false, nullptr);
}

typedef void nmf_step(sd_nmf *, int, const sd_tile *, float *, float *);

static void for_each_source(sd_diagonal *model, const sd_tile *tile, nmf_step *step)
{
    const float *terms[] = {rows(tile, OUTPUTS), tile->weights};
    for (int n = 0; n < model->nmf->sources; n++) {
        for (int part = 0; part < 2; part++)
            sd_kernels()->combine(terms[part], SD_TILE_BINS * tile->stride, model->gains[n], 1,
                                  model->outputs, tile->bins * tile->stride,
                                  rows(tile, SPARE + part));
        step(model->nmf, n, tile, rows(tile, SPARE), rows(tile, SPARE + 1));
    }
}

static void gather_for_gains(sd_diagonal *model, const sd_tile *tile)
{
    float *terms[] = {rows(tile, OUTPUTS), tile->weights};
    for (int part = 0; part < 2; part++)
        for (int n = 0; n < model->nmf->sources; n++)
            for (int m = 0; m < model->outputs; m++)
                model->sums[tile->chunk][part][n][m] +=
                    (float)sd_dot(rows(tile, SOURCES + n), sd_tile_rows(tile, terms[part], m),
                                  tile->bins * tile->stride);
}

/* Sweeps alternate: one for the bases and activations, then another pass for the gains. */
static double observe(sd_source_model *base, const sd_tile *tile)
{
    sd_diagonal *model = (sd_diagonal *)base;
    double cost = 0;
    find_update_terms(tile, true, base->needs_another_pass ? nullptr : &cost);
    if (base->needs_another_pass) {
        gather_for_gains(model, tile);
        return cost;
    }
    for_each_source(model, tile, sd_nmf_update_basis);
    model_outputs(model, tile);
    find_update_terms(tile, true, nullptr);
    for_each_source(model, tile, sd_nmf_gather);
    return cost;
}

static double conclude(sd_source_model *base)
{
    sd_diagonal *model = (sd_diagonal *)base;
    if (base->needs_another_pass) {
        float *sums = (float *)model->sums;
        size_t count = sizeof model->gains / sizeof(float);
        sd_source_kernels()->add_rows((sd_rows){SD_CHUNKS - 1, 2 * count, nullptr},
                                      sums + 2 * count, sums);
        sd_source_kernels()->nmf_update((float *)model->gains, sums, sums + count, 0.5F, count);
        memset(model->sums, 0, sizeof model->sums);
    } else {
        sd_nmf_update_activations(model->nmf);
    }
    base->needs_another_pass = !base->needs_another_pass;
    return 0;
}

void sd_diagonal_init(sd_diagonal *model, sd_nmf *nmf, int outputs)
{
    const float leak = 0.01F; /* multiplicative updates cannot leave zero */
    *model = (sd_diagonal){
        .base = {.weigh = weigh, .observe = observe, .conclude = conclude, .ignores_power = true},
        .nmf = nmf,
        .outputs = outputs};
    for (int n = 0; n < nmf->sources; n++)
        for (int m = 0; m < outputs; m++)
            model->gains[n][m] = m % nmf->sources == n || n % outputs == m ? 1 : leak;
}

/* A source model that learns nothing, and scales the outputs by one source's Wiener gains. */
typedef struct {
    sd_source_model base;
    const sd_diagonal *model;
    int source;
    sd_spectrogram *outputs;
} wiener_filter;

static void find_variances(sd_source_model *base, const sd_tile *tile)
{
    model_outputs(((wiener_filter *)base)->model, tile);
    find_update_terms(tile, false, nullptr);
}

static double scale_outputs(sd_source_model *base, const sd_tile *tile)
{
    const wiener_filter *filter = (const wiener_filter *)base;
    const sd_kernels_table *kernels = sd_kernels();
    size_t stride = tile->stride;
    for (int m = 0; m < tile->outputs; m++) {
        float *gains = sd_tile_rows(tile, tile->weights, m);
        kernels->multiply(gains, gains, rows(tile, SOURCES + filter->source), tile->bins * stride);
        kernels->blend(gains, filter->model->gains[filter->source][m], gains, 0,
                       tile->bins * stride);
        for (size_t b = 0; b < tile->bins; b++) {
            float *y = sd_spectrogram_row(filter->outputs, tile->first_bin + b, m);
            kernels->multiply(y, y, gains + b * stride, stride);
            kernels->multiply(y + stride, y + stride, gains + b * stride, stride);
        }
    }
    return 0;
}

void sd_diagonal_image(const sd_diagonal *model, sd_demixer *demixer, int source,
                       sd_spectrogram *out)
{
    wiener_filter filter = {.base = {.weigh = find_variances, .observe = scale_outputs},
                            .model = model,
                            .source = source,
                            .outputs = out};
    sd_demixer_outputs(demixer, out);
    sd_demixer_observe(demixer, &filter.base);
    sd_demixer_remix(demixer, out);
}
