#include "core/source/network_model.h"

#include "core/dsp/resampler.h"
#include "core/nn/masks.h"

typedef struct {
    const sd_network *network;
    const sd_context *context;
    const sd_network_model *settings;
    const sd_spectrogram *estimates;
    sd_variances *variances;
    sd_arena arena;
} refresh;

/* IDLMA equation 13 as it stands: magnitudes in, magnitudes out, with no resynthesis between. */
static stemd_status from_magnitudes(refresh *run, size_t length)
{
    const sd_model *model = run->network->model;
    sd_variances *variances = run->variances;
    size_t bins = model->bands, classes = model->info.stem_count;
    sd_masks masks = sd_masks_alloc(run->network, length, &run->arena);
    if (run->arena.failed)
        return sd_out_of_memory(run->context->error);
    for (int n = 0; n < run->settings->sources; n++) {
        sd_variances_set(variances, n, run->estimates, SD_MIN(n, run->estimates->channels - 1));
        for (size_t bin = 0; bin < bins; bin++)
            for (size_t j = 0; j < variances->frames; j++)
                masks.power[j * bins + bin] = sd_variances_row(variances, n, bin)[j];
        SD_TRY(sd_network_run(run->network, run->context, &masks));
        for (size_t bin = 0; bin < bins; bin++)
            for (size_t j = 0; j < variances->frames; j++) {
                float variance = 0;
                for (unsigned rest = run->settings->classes[n]; rest; rest &= rest - 1) {
                    float scale = masks.values[(j * classes + __builtin_ctz(rest)) * bins + bin];
                    variance += scale * scale;
                }
                sd_variances_row(variances, n, bin)[j] = variance;
            }
    }
    return STEMD_OK;
}

/* `waveforms` has a channel for each source. */
static stemd_status set_variances(refresh *run, const sd_stft *stft, const sd_signal *waveforms)
{
    sd_spectrogram spectrum =
        sd_spectrogram_alloc(&run->arena, run->variances->bins, run->variances->frames, 1);
    if (run->arena.failed)
        return sd_out_of_memory(run->context->error);
    for (int n = 0; n < waveforms->channels; n++) {
        sd_signal estimate = sd_signal_channel(waveforms, n);
        sd_stft_forward(stft, &estimate, &spectrum);
        sd_variances_set(run->variances, n, &spectrum, 0);
    }
    return STEMD_OK;
}

static stemd_status from_waveforms(refresh *run, const sd_stft *stft, size_t length)
{
    const sd_network_model *settings = run->settings;
    int sources = settings->sources, inputs = SD_MIN(run->estimates->channels, sources);
    bool own_only = settings->own_estimate_only && inputs > 1, gathers = inputs > 1 && !own_only;
    sd_signal heard = sd_signal_buffer(&run->arena, inputs, length);
    sd_signal sums = sd_signal_buffer(&run->arena, sources, length);
    sd_signal terms = gathers ? sd_signal_buffer(&run->arena, sources, length) : sums;
    if (run->arena.failed)
        return sd_out_of_memory(run->context->error);
    sd_stft_inverse(stft, run->estimates, &heard);
    for (int k = 0; k < inputs; k++) {
        sd_signal input = sd_signal_channel(&heard, k), outputs[STEMD_MAX_SOURCES];
        for (int n = 0; n < sources; n++)
            outputs[n] = sd_signal_channel(&terms, n);
        int first = own_only ? k : 0;
        SD_TRY(sd_network_estimate(run->network, run->context, &input, settings->classes + first,
                                   own_only ? 1 : sources, outputs + first));
        if (gathers)
            sd_signal_blend(run->context->pool, &sums, k ? 1 : 0, &terms, 1);
    }
    return set_variances(run, stft, &sums);
}

static stemd_status from_stereo(refresh *run, const sd_stft *stft, int rate, const sd_signal *mix,
                                int reference, size_t length)
{
    int sources = run->settings->sources, first = SD_MAX(SD_MIN(reference, mix->channels - 2), 0);
    sd_signal pair = sd_signal_select(mix, 3U << first & sd_all_of(mix->channels)),
              at_rate = sd_signal_buffer(&run->arena, sources, length),
              estimates[STEMD_MAX_SOURCES];
    for (int n = 0; n < sources; n++)
        estimates[n] = sd_signal_buffer(&run->arena, pair.channels, pair.length);
    if (run->arena.failed)
        return sd_out_of_memory(run->context->error);
    SD_TRY(sd_network_estimate(run->network, run->context, &pair, run->settings->classes, sources,
                               estimates));
    for (int n = 0; n < sources; n++)
        if (!sd_resample(estimates[n].channel[reference - first], pair.length, run->network->rate,
                         at_rate.channel[n], length, rate))
            return sd_out_of_memory(run->context->error);
    return set_variances(run, stft, &at_rate);
}

static stemd_status finish(refresh *run, stemd_status status)
{
    sd_arena_free(&run->arena);
    SD_TRY(status);
    (run->settings->floor_per_bin ? sd_variances_raise : sd_variances_clamp)(run->variances,
                                                                             run->settings->floor);
    return STEMD_OK;
}

stemd_status sd_stereo_variances(const sd_network *network, const sd_context *context,
                                 const sd_network_model *settings, const sd_stft *stft, int rate,
                                 const sd_signal *mix, int reference, size_t length,
                                 sd_variances *variances)
{
    refresh run = {
        .network = network, .context = context, .settings = settings, .variances = variances};
    return finish(&run, from_stereo(&run, stft, rate, mix, reference, length));
}

stemd_status sd_network_variances(const sd_network *network, const sd_context *context,
                                  const sd_network_model *settings, const sd_stft *stft,
                                  const sd_spectrogram *estimates, size_t length,
                                  sd_variances *variances)
{
    assert(variances->sources == settings->sources && variances->bins == stft->bins);
    refresh run = {.network = network,
                   .context = context,
                   .settings = settings,
                   .estimates = estimates,
                   .variances = variances};
    bool shares_stft = network->model->architecture == SD_PAPER_MLP &&
                       stft->size == network->stft->size && stft->hop == network->stft->hop &&
                       stft->bins == network->model->bands;
    return finish(&run,
                  shares_stft ? from_magnitudes(&run, length) : from_waveforms(&run, stft, length));
}
