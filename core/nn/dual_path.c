/* The shipped architecture. Convolutions find local detail, which generalises across pitch from
 * little data; GRUs that alternate between frequency and time then join it into notes and voices.
 */
#include "core/nn/architectures.h"
#include "core/nn/nn_kernels.h"
#include "core/nn/postfilter.h"

#include <math.h>
#include <stdio.h>

enum {
    BANDS = SD_DUAL_PATH_BANDS,
    FEATURES = 2,
    FINE = 64,   /* groups of bands that the convolutions see */
    COARSE = 32, /* and that the GRUs see */
    BANDS_PER_GROUP = BANDS / FINE,
};

/* Bands are single bins up to a knee, then widen with the square of frequency. Counting them gives
 * bands = 2 knee - knee^2 / bins. Needs bins >= bands. */
static void lay_out_bands(size_t *start, size_t bands, size_t bins)
{
    double knee = (double)bins * (1 - sqrt(1 - (double)bands / (double)bins));
    for (int band = 0; band <= (int)bands; band++)
        start[band] = (size_t)lround(band <= knee ? band : knee * knee / (2 * knee - band));
}

static int add_recurrent_path(sd_model *model, int value, int block, bool along_bands)
{
    char name[32];
    sd_layer layers[] = {
        {.type = SD_NORMALISE, .bands = COARSE},
        {.type = SD_CONVOLUTION, .bands = COARSE, .outputs = 3 * (size_t)model->width},
        {.type = SD_RECURRENCE, .bands = COARSE, .along_bands = along_bands},
        {.type = SD_CONVOLUTION,
         .bands = COARSE,
         .outputs = model->width,
         .residual = value,
         .start_gain = 0.5F},
    };
    static const char *const roles[] = {"norm", "gates", "gru", "out"};
    for (size_t i = 0; i < SD_COUNT(layers); i++) {
        snprintf(name, sizeof name, "%s%d.%s", along_bands ? "bands" : "time", block, roles[i]);
        layers[i].input = value;
        value = sd_graph_add(model->graphs, &model->tensors, name, layers[i]);
    }
    return value;
}

typedef struct {
    size_t bands, features, outputs; /* the last two for each band */
    size_t reach;                    /* of the convolutions; with 0 there is one layer fewer */
} dimensions;

static void build(sd_model *model, size_t bins, dimensions shape)
{
    model->bands = shape.bands;
    model->band_start = sd_arena_alloc(&model->arena, shape.bands + 1, sizeof(size_t));
    model->graph_count = 1;
    sd_graph *graph = model->graphs = sd_arena_alloc(&model->arena, 1, sizeof *graph);
    if (model->arena.failed)
        return;
    lay_out_bands(model->band_start, shape.bands, bins);

    sd_tensor_list *list = &model->tensors;
    size_t width = model->width, scores = shape.bands / FINE * shape.outputs;
    sd_layer local = {.type = SD_CONVOLUTION,
                      .input = 0,
                      .bands = FINE,
                      .outputs = width / 2,
                      .reach = shape.reach,
                      .relu = true};
    graph->width[0] = shape.bands * shape.features;
    local.input = local.residual = sd_graph_add(graph, list, "in", local);
    int detail = shape.reach ? sd_graph_add(graph, list, "encode", local) : local.input;
    int value = sd_graph_add(graph, list, "down",
                             (sd_layer){.type = SD_CONVOLUTION,
                                        .input = detail,
                                        .bands = COARSE,
                                        .outputs = width,
                                        .bias_per_band = true});
    for (int block = 0; block < model->depth; block++) {
        value = add_recurrent_path(model, value, block, true);
        value = add_recurrent_path(model, value, block, false);
    }
    value = sd_graph_add(graph, list, "norm",
                         (sd_layer){.type = SD_NORMALISE, .input = value, .bands = COARSE});
    local.input = local.residual = sd_graph_add(graph, list, "up",
                                                (sd_layer){.type = SD_CONVOLUTION,
                                                           .input = value,
                                                           .bands = COARSE,
                                                           .outputs = width,
                                                           .residual = detail,
                                                           .relu = true});
    value = sd_graph_add(graph, list, "decode", local);
    sd_graph_add(graph, list, "out",
                 (sd_layer){.type = SD_CONVOLUTION,
                            .input = value,
                            .bands = FINE,
                            .outputs = scores,
                            .start_gain = 0.1F});
}

void sd_dual_path_build(sd_model *model, size_t bins)
{
    build(model, bins,
          (dimensions){
              .bands = BANDS, .features = FEATURES, .outputs = model->info.stem_count, .reach = 1});
}

/* Its features already say much of each point, and convolutions add a third to its cost for 0.1 dB.
 */
void sd_postfilter_build(sd_model *model, size_t bins)
{
    build(model, bins,
          (dimensions){.bands = SD_POSTFILTER_BANDS,
                       .features = SD_POSTFILTER_FEATURES,
                       .outputs = SD_POSTFILTER_OUTPUTS});
}

/* Each point's level against the whole excerpt, and against its own band, which a room's or a
 * microphone's colouring does not change. */
void sd_dual_path_features(const sd_model *model, const float *power, size_t frames, float *input)
{
    float band_mean[BANDS] = {}, band_floor[BANDS], mean = 0;
    for (size_t frame = 0; frame < frames; frame++)
        for (size_t band = 0; band < BANDS; band++)
            band_mean[band] += power[frame * BANDS + band] / (float)frames;
    for (size_t band = 0; band < BANDS; band++)
        mean += band_mean[band] / BANDS;
    mean = fmaxf(mean, 1e-20F);
    for (size_t band = 0; band < BANDS; band++)
        band_floor[band] =
            1e-6F * mean * (float)(model->band_start[band + 1] - model->band_start[band]);

    for (size_t frame = 0; frame < frames; frame++, input += BANDS * FEATURES) {
        for (size_t band = 0; band < BANDS; band++) {
            float level = power[frame * BANDS + band] + band_floor[band];
            input[FEATURES * band] = 100 * level / mean;
            input[FEATURES * band + 1] = 4 * level / (band_mean[band] + band_floor[band]);
        }
        sd_nn_kernels()->log2(input, BANDS * FEATURES);
        for (size_t i = 0; i < BANDS * FEATURES; i++)
            input[i] *= 0.25F;
    }
}

static size_t output_index(size_t stems, size_t stem, size_t band)
{
    return (band / BANDS_PER_GROUP * stems + stem) * BANDS_PER_GROUP + band % BANDS_PER_GROUP;
}

void sd_dual_path_masks(const sd_model *model, const float *output, float *masks)
{
    size_t stems = model->info.stem_count;
    for (size_t stem = 0; stem < stems; stem++)
        for (size_t band = 0; band < BANDS; band++)
            masks[stem * BANDS + band] = output[output_index(stems, stem, band)];
    sd_nn_kernels()->softmax(masks, stems, BANDS);
}

void sd_dual_path_masks_backward(const sd_model *model, const float *masks,
                                 const float *mask_gradient, float *output_gradient)
{
    size_t stems = model->info.stem_count;
    for (size_t band = 0; band < BANDS; band++) {
        float mean = 0;
        for (size_t at = band; at < stems * BANDS; at += BANDS)
            mean += masks[at] * mask_gradient[at];
        for (size_t stem = 0, at = band; stem < stems; stem++, at += BANDS)
            output_gradient[output_index(stems, stem, band)] =
                masks[at] * (mask_gradient[at] - mean);
    }
}
