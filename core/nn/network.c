#include "core/nn/masks.h"

stemd_status sd_network_estimate(const sd_network *network, const sd_context *context,
                                 const sd_signal *input, const unsigned *classes, int count,
                                 const sd_signal *estimates)
{
    assert(count <= STEMD_MAX_SOURCES);
    sd_arena arena = {0};
    sd_masks masks;
    stemd_status status = sd_network_masks(network, context, input, &masks, &arena);
    for (int c = 0; !status && c < input->channels; c++) {
        sd_selection parts[STEMD_MAX_SOURCES];
        float *outputs[STEMD_MAX_SOURCES];
        for (int n = 0; n < count; n++) {
            parts[n] =
                (sd_selection){.masks = &masks, .classes = classes[n], .input = c, .output = n};
            outputs[n] = estimates[n].channel[c];
        }
        sd_masks_apply(network, input, parts, count, outputs);
        status = sd_check_cancelled(context);
    }
    sd_arena_free(&arena);
    return status;
}

stemd_status sd_network_shares(const sd_network *network, const sd_context *context,
                               const sd_signal *input, double *shares)
{
    sd_arena arena = {0};
    sd_masks masks;
    stemd_status status = sd_network_masks(network, context, input, &masks, &arena);
    size_t bands = network->model->bands, classes = network->model->info.stem_count;
    double energy[STEMD_MAX_SOURCES] = {0}, total = 1e-30;
    for (size_t row = 0; !status && row < masks.frames * classes; row++) {
        double part =
            sd_dot(masks.power + row / classes * bands, masks.values + row * bands, bands);
        energy[row % classes] += part;
        total += part;
    }
    for (size_t k = 0; k < classes; k++)
        shares[k] = energy[k] / total;
    sd_arena_free(&arena);
    return status;
}
