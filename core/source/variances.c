#include "core/source/variances.h"

#include "core/kernels/kernels.h"
#include "core/source/flat.h"

#include <cblas.h>
#include <string.h>

/* Blocks have unit power, so this is far below anything audible. */
static const float LEAST_VARIANCE = 1e-12F;

sd_variances sd_variances_alloc(const sd_spectrogram *x, int sources, sd_pool *pool,
                                sd_arena *arena)
{
    return (sd_variances){.sources = sources,
                          .bins = x->bins,
                          .frames = x->frames,
                          .stride = x->stride,
                          .values = sd_arena_buffer(arena, sources * x->bins * x->stride),
                          .pool = pool};
}

typedef struct {
    sd_variances *variances;
    int source;
    const sd_spectrogram *spectra;
    int channel;
    float share;
    float *scratch;
} change;

static void set_chunk(void *context, size_t chunk, int)
{
    const change *run = context;
    size_t bin, end, stride = run->variances->stride;
    for (sd_chunk_range(run->variances->bins, chunk, &bin, &end); bin < end; bin++) {
        float *row = sd_variances_row(run->variances, run->source, bin);
        const float *re = sd_spectrogram_row(run->spectra, bin, run->channel), *im = re + stride;
        sd_kernels()->multiply(row, re, re, stride);
        sd_kernels()->multiply_add(row, im, im, stride);
    }
}

void sd_variances_set(sd_variances *variances, int source, const sd_spectrogram *spectra,
                      int channel)
{
    sd_pool_run(
        variances->pool, SD_CHUNKS, set_chunk,
        &(change){
            .variances = variances, .source = source, .spectra = spectra, .channel = channel});
}

static float row_mean(const sd_variances *variances, int source, size_t bin)
{
    return cblas_sasum((int)variances->frames, sd_variances_row(variances, source, bin), 1) /
           (float)variances->frames;
}

void sd_variances_clamp(sd_variances *variances, float share)
{
    for (int n = 0; n < variances->sources; n++) {
        double mean = 0;
        for (size_t bin = 0; bin < variances->bins; bin++)
            mean += row_mean(variances, n, bin) / (double)variances->bins;
        float least = share * (float)mean + LEAST_VARIANCE;
        for (size_t bin = 0; bin < variances->bins; bin++)
            sd_kernels()->lift(sd_variances_row(variances, n, bin), 0, least, variances->frames);
    }
}

static void raise_chunk(void *context, size_t chunk, int)
{
    const change *run = context;
    const sd_variances *variances = run->variances;
    size_t bin, end;
    for (sd_chunk_range(variances->bins, chunk, &bin, &end); bin < end; bin++)
        for (int n = 0; n < variances->sources; n++)
            sd_kernels()->lift(sd_variances_row(variances, n, bin),
                               (run->share + 1e-7F) * row_mean(variances, n, bin), LEAST_VARIANCE,
                               variances->frames);
}

void sd_variances_raise(sd_variances *variances, float share)
{
    sd_pool_run(variances->pool, SD_CHUNKS, raise_chunk,
                &(change){.variances = variances, .share = share});
}

static void smooth_in_time(void *context, size_t chunk, int)
{
    const change *run = context;
    size_t bin, end, last = run->variances->frames - 1;
    for (sd_chunk_range(run->variances->bins, chunk, &bin, &end); bin < end; bin++) {
        const float *row = sd_variances_row(run->variances, run->source, bin);
        float *out = run->scratch + bin * run->variances->stride;
        out[0] = row[0];
        out[last] = row[last];
        for (size_t j = 1; j < last; j++)
            out[j] = 0.25F * (row[j - 1] + row[j + 1]) + 0.5F * row[j];
    }
}

static void smooth_in_frequency(void *context, size_t chunk, int)
{
    const change *run = context;
    size_t bin, end, bins = run->variances->bins, stride = run->variances->stride;
    for (sd_chunk_range(bins, chunk, &bin, &end); bin < end; bin++) {
        float *row = sd_variances_row(run->variances, run->source, bin);
        const float *own = run->scratch + bin * stride, *below = own - (bin ? stride : 0),
                    *above = own + (bin + 1 < bins ? stride : 0);
        for (size_t j = 0; j < run->variances->frames; j++)
            row[j] =
                0.5F * row[j] + 0.25F * own[j] + 0.125F * (below[j] + above[j]) + LEAST_VARIANCE;
    }
}

void sd_variances_smooth(sd_variances *variances, float *scratch)
{
    for (change run = {.variances = variances, .scratch = scratch}; run.source < variances->sources;
         run.source++) {
        sd_pool_run(variances->pool, SD_CHUNKS, smooth_in_time, &run);
        sd_pool_run(variances->pool, SD_CHUNKS, smooth_in_frequency, &run);
    }
}

static double observe(sd_source_model *base, const sd_tile *tile)
{
    const sd_given_model *model = (const sd_given_model *)base;
    double cost = 0;
    for (int n = 0; n < model->variances->sources; n++)
        sd_source_kernels()->ggd_terms(
            sd_tile_shape(tile), model->ggd, sd_tile_rows(tile, tile->power, n),
            sd_variances_row(model->variances, n, tile->first_bin),
            (sd_ggd_terms){.weights = sd_tile_rows(tile, tile->weights, n), .cost = &cost});
    sd_background_weigh(tile, model->variances->sources);
    return cost + sd_background_cost(tile, model->variances->sources);
}

static void weigh(sd_source_model *base, const sd_tile *tile)
{
    observe(base, tile);
}

sd_given_model sd_given_model_of(const sd_variances *variances, double beta)
{
    return (sd_given_model){.base = {.weigh = weigh, .observe = observe},
                            .variances = variances,
                            .ggd = {.beta = (float)beta, .domain = 2}};
}
