#include "core/nn/masks.h"

stemd_status sd_network_init(sd_network *network, const sd_context *context, const sd_model *model,
                             sd_network_settings settings)
{
    *network = (sd_network){.model = model, .rate = settings.rate, .whole = {.deviation = 1}};
    return model->architecture == SD_HTDEMUCS
               ? sd_demucs_create(context, &model->demucs, !settings.exact, &network->demucs)
               : sd_masks_prepare(network, context);
}

void sd_network_free(sd_network *network)
{
    sd_demucs_destroy(network->demucs);
    sd_stft_destroy(network->stft);
    sd_arena_free(&network->arena);
    *network = (sd_network){};
}

/* It reads its weights only now, so only now can they prove damaged. */
static stemd_status estimate_by_demucs(const sd_network *network, const sd_context *context,
                                       const sd_signal *input, const unsigned *classes, int count,
                                       const sd_signal *estimates)
{
    sd_note_model(context, &network->model->info);
    stemd_status status = sd_demucs_estimate(network->demucs, input, network->rate, network->whole,
                                             classes, count, estimates);
    if (status != STEMD_ERR_MODEL)
        return status;
    stemd_error cause = *context->error;
    return stemd_fail(context->error, status, "model %s: %s", network->model->info.name,
                      cause.message);
}

stemd_status sd_network_estimate(const sd_network *network, const sd_context *context,
                                 const sd_signal *input, const unsigned *classes, int count,
                                 const sd_signal *estimates)
{
    assert(count <= STEMD_MAX_SOURCES);
    if (network->demucs)
        return estimate_by_demucs(network, context, input, classes, count, estimates);
    sd_arena arena = {};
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

static stemd_status weigh_masks(const sd_network *network, const sd_context *context,
                                const sd_signal *input, double *energies, sd_arena *arena)
{
    sd_masks masks;
    SD_TRY(sd_network_masks(network, context, input, &masks, arena));
    size_t bands = network->model->bands, classes = network->model->info.stem_count;
    for (size_t row = 0; row < masks.frames * classes; row++)
        energies[row % classes] +=
            sd_dot(masks.power + row / classes * bands, masks.values + row * bands, bands);
    return STEMD_OK;
}

static stemd_status weigh_waveforms(const sd_network *network, const sd_context *context,
                                    const sd_signal *input, double *energies, sd_arena *arena)
{
    int count = network->model->info.stem_count;
    unsigned classes[STEMD_MAX_SOURCES];
    sd_signal estimates[STEMD_MAX_SOURCES];
    for (int k = 0; k < count; k++) {
        classes[k] = 1U << k;
        estimates[k] = sd_signal_buffer(arena, input->channels, input->length);
    }
    if (arena->failed)
        return sd_out_of_memory(context->error);
    SD_TRY(sd_network_estimate(network, context, input, classes, count, estimates));
    for (int k = 0; k < count; k++)
        energies[k] = sd_signal_power(context->pool, &estimates[k]);
    return STEMD_OK;
}

stemd_status sd_network_shares(const sd_network *network, const sd_context *context,
                               const sd_signal *input, double *shares)
{
    sd_arena arena = {};
    double energies[STEMD_MAX_SOURCES] = {}, total = 1e-30;
    stemd_status status = (network->demucs ? weigh_waveforms : weigh_masks)(network, context, input,
                                                                            energies, &arena);
    for (int k = 0; k < network->model->info.stem_count; k++)
        total += energies[k];
    for (int k = 0; k < network->model->info.stem_count; k++)
        shares[k] = energies[k] / total;
    sd_arena_free(&arena);
    return status;
}
