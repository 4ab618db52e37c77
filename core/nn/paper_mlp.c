/* The network of the GGD-IDLMA paper, section 3.3: for each stem, fully connected ReLU layers
 * from every second frame of a context to that stem's magnitudes in the middle frame. */
#include "core/nn/architectures.h"

#include <math.h>
#include <stdio.h>

void sd_paper_mlp_build(sd_model *model, size_t bins)
{
    model->bands = bins;
    model->band_start = sd_arena_alloc(&model->arena, bins + 1, sizeof(size_t));
    model->graph_count = model->info.stem_count;
    model->graphs = sd_arena_alloc(&model->arena, model->graph_count, sizeof(sd_graph));
    if (model->arena.failed)
        return;
    for (size_t bin = 0; bin <= bins; bin++)
        model->band_start[bin] = bin;
    for (int stem = 0; stem < model->graph_count; stem++) {
        sd_graph *graph = &model->graphs[stem];
        graph->width[0] = bins * (2 * model->context + 1);
        for (int k = 0; k <= model->depth; k++) {
            char name[48];
            snprintf(name, sizeof name, "%s.%d", model->info.stems[stem], k);
            size_t outputs = k < model->depth ? (size_t)model->width : bins;
            sd_graph_add(graph, &model->tensors, name,
                         (sd_layer){.type = SD_CONVOLUTION,
                                    .input = k,
                                    .bands = 1,
                                    .outputs = outputs,
                                    .relu = true,
                                    .start_gain = (float)M_SQRT2});
        }
    }
}

float sd_paper_mlp_features(const sd_model *model, const float *power, size_t frames, size_t frame,
                            float *input)
{
    const float delta1 = 1e-5F;
    size_t bins = model->bands, reach = 2 * (size_t)model->context, count = 0;
    double energy = 0;
    for (size_t shifted = frame; shifted <= frame + 2 * reach; shifted += 2) {
        bool inside = shifted >= reach && shifted - reach < frames;
        for (size_t bin = 0; bin < bins; bin++, count++) {
            input[count] = inside ? power[(shifted - reach) * bins + bin] : 0;
            energy += input[count];
        }
    }
    float norm = (float)sqrt(energy) + delta1;
    for (size_t i = 0; i < count; i++)
        input[i] = sqrtf(input[i]) / norm;
    return norm;
}
