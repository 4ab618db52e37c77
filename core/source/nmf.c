#include "core/source/nmf.h"

#include "core/kernels/kernels.h"
#include "core/kernels/product_kernels.h"
#include "core/source/flat.h"

#include <string.h>

static size_t activation_count(const sd_nmf *nmf)
{
    return nmf->sources * nmf->bases * nmf->stride;
}

void sd_nmf_init(sd_nmf *nmf, const sd_spectrogram *x, int sources, size_t bases, float exponent,
                 sd_random *random, sd_arena *arena)
{
    const double least_start = 0.01; /* multiplicative updates are slow to leave zero */
    assert(bases <= SD_MAX_BASES && sources <= STEMD_MAX_SOURCES);
    size_t bins = (x->bins + SD_TILE_BINS - 1) / SD_TILE_BINS * SD_TILE_BINS;
    *nmf = (sd_nmf){.sources = sources,
                    .bins = bins,
                    .bases = bases,
                    .stride = x->stride,
                    .exponent = exponent};
    nmf->basis = sd_arena_floats(arena, sources * bins * bases);
    nmf->activation = sd_arena_floats(arena, activation_count(nmf));
    nmf->sums = sd_arena_floats(arena, SD_CHUNKS * 2 * activation_count(nmf));
    if (arena->failed)
        return;
    for (size_t i = 0; i < sources * bins * bases; i++)
        nmf->basis[i] = (float)sd_random_uniform(random, least_start, 1);
    for (size_t i = 0; i < activation_count(nmf); i++)
        nmf->activation[i] = (float)sd_random_uniform(random, least_start, 1);
}

void sd_nmf_set(sd_nmf *nmf, const stemd_start *start)
{
    size_t floats = start->bins * nmf->bases;
    for (int n = 0; start->basis && n < nmf->sources; n++)
        memcpy(nmf->basis + n * nmf->bins * nmf->bases, start->basis + n * floats,
               floats * sizeof(float));
    for (size_t row = 0; start->activation && row < nmf->sources * nmf->bases; row++)
        memcpy(nmf->activation + row * nmf->stride, start->activation + row * start->frames,
               start->frames * sizeof(float));
}

static float *basis_of(const sd_nmf *nmf, int source, const sd_tile *tile)
{
    return nmf->basis + (source * nmf->bins + tile->first_bin) * nmf->bases;
}

static float *activation_of(const sd_nmf *nmf, int source)
{
    return nmf->activation + source * nmf->bases * nmf->stride;
}

void sd_nmf_rows(const sd_nmf *nmf, int source, const sd_tile *tile, float *rows)
{
    sd_operands product =
        sd_dense_operands(SD_TILE_BINS, nmf->stride, nmf->bases, basis_of(nmf, source, tile),
                          activation_of(nmf, source), rows);
    sd_product_kernels()->multiply(&product);
}

/* The last tile may have fewer bins than the kernels work on. */
static float *cleared_past_end(const sd_tile *tile, float *rows)
{
    if (tile->bins < SD_TILE_BINS)
        memset(rows + tile->bins * tile->stride, 0,
               (SD_TILE_BINS - tile->bins) * tile->stride * sizeof *rows);
    return rows;
}

void sd_nmf_update_basis(sd_nmf *nmf, int source, const sd_tile *tile, float *numerator,
                         float *denominator)
{
    const sd_source_kernels_table *kernels = sd_source_kernels();
    float above[SD_TILE_BINS * SD_MAX_BASES], below[SD_TILE_BINS * SD_MAX_BASES];
    const float *activation = activation_of(nmf, source);
    kernels->nmf_match(cleared_past_end(tile, numerator), activation, nmf->bases, nmf->stride,
                       above);
    kernels->nmf_match(cleared_past_end(tile, denominator), activation, nmf->bases, nmf->stride,
                       below);
    kernels->nmf_update(basis_of(nmf, source, tile), above, below, nmf->exponent,
                        tile->bins * nmf->bases);
}

void sd_nmf_gather(sd_nmf *nmf, int source, const sd_tile *tile, float *numerator,
                   float *denominator)
{
    float *terms[] = {numerator, denominator};
    for (int part = 0; part < 2; part++)
        sd_source_kernels()->nmf_gather(cleared_past_end(tile, terms[part]),
                                        basis_of(nmf, source, tile), nmf->bases, nmf->stride,
                                        nmf->sums +
                                            (2 * tile->chunk + part) * activation_count(nmf) +
                                            source * nmf->bases * nmf->stride);
}

void sd_nmf_update_activations(sd_nmf *nmf)
{
    size_t count = activation_count(nmf);
    sd_source_kernels()->add_rows((sd_rows){SD_CHUNKS - 1, 2 * count, nullptr},
                                  nmf->sums + 2 * count, nmf->sums);
    sd_source_kernels()->nmf_update(nmf->activation, nmf->sums, nmf->sums + count, nmf->exponent,
                                    count);
    memset(nmf->sums, 0, SD_CHUNKS * 2 * count * sizeof(float));
}

typedef struct {
    sd_source_model base;
    sd_nmf *nmf;
    sd_ggd ggd;
} low_rank_model;

static void weigh(sd_source_model *base, const sd_tile *tile)
{
    low_rank_model *model = (low_rank_model *)base;
    for (int n = 0; n < model->nmf->sources; n++) {
        float *modelled = sd_tile_rows(tile, tile->scratch, 2 + n);
        sd_nmf_rows(model->nmf, n, tile, modelled);
        sd_source_kernels()->ggd_terms(
            sd_tile_shape(tile), model->ggd, sd_tile_rows(tile, tile->power, n), modelled,
            (sd_ggd_terms){.weights = sd_tile_rows(tile, tile->weights, n)});
    }
    sd_background_weigh(tile, model->nmf->sources);
}

static double observe(sd_source_model *base, const sd_tile *tile)
{
    low_rank_model *model = (low_rank_model *)base;
    double cost = sd_background_cost(tile, model->nmf->sources);
    float *numerator = tile->scratch, *denominator = sd_tile_rows(tile, tile->scratch, 1);
    for (int n = 0; n < model->nmf->sources; n++) {
        const float *power = sd_tile_rows(tile, tile->power, n);
        float *modelled = sd_tile_rows(tile, tile->scratch, 2 + n);
        sd_source_kernels()->ggd_terms(sd_tile_shape(tile), model->ggd, power, modelled,
                                       (sd_ggd_terms){.weights = nullptr,
                                                      .numerator = numerator,
                                                      .denominator = denominator,
                                                      .cost = &cost});
        sd_nmf_update_basis(model->nmf, n, tile, numerator, denominator);
        sd_nmf_rows(model->nmf, n, tile, modelled);
        sd_source_kernels()->ggd_terms(sd_tile_shape(tile), model->ggd, power, modelled,
                                       (sd_ggd_terms){.weights = nullptr,
                                                      .numerator = numerator,
                                                      .denominator = denominator,
                                                      .cost = nullptr});
        sd_nmf_gather(model->nmf, n, tile, numerator, denominator);
    }
    return cost;
}

static double conclude(sd_source_model *base)
{
    sd_nmf_update_activations(((low_rank_model *)base)->nmf);
    return 0;
}

sd_source_model *sd_low_rank_model(sd_nmf *nmf, sd_ggd ggd, sd_arena *arena)
{
    low_rank_model *model = sd_arena_alloc(arena, 1, sizeof *model);
    if (arena->failed)
        return nullptr;
    *model = (low_rank_model){.base = {.weigh = weigh,
                                       .observe = observe,
                                       .conclude = conclude,
                                       .ignores_power = ggd.beta == 2 && ggd.domain == 2},
                              .nmf = nmf,
                              .ggd = ggd};
    return &model->base;
}
