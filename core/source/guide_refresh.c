#include "core/source/guide.h"

/* Equation 13 as it stands: magnitudes in, magnitudes out, with no resynthesis between. */
static stemd_status refresh_directly(const sd_guide *guide, sd_job *job,
                                     const sd_spectrogram *spectra, sd_hearing *hearing,
                                     sd_variances *variances, double share)
{
    const sd_model *model = guide->network.model;
    size_t bins = model->bands, classes = model->info.stem_count;
    for (int n = 0; n < guide->sources; n++) {
        sd_variances_set(variances, n, spectra, SD_MIN(n, spectra->channels - 1));
        for (size_t bin = 0; bin < bins; bin++)
            for (size_t j = 0; j < variances->frames; j++)
                hearing->power[j * bins + bin] = sd_variances_row(variances, n, bin)[j];
        SD_TRY(sd_network_run(&guide->network, job, hearing, share / guide->sources));
        for (size_t bin = 0; bin < bins; bin++)
            for (size_t j = 0; j < variances->frames; j++) {
                float variance = 0;
                for (unsigned rest = guide->classes[n]; rest; rest &= rest - 1) {
                    float scale = hearing->masks[(j * classes + __builtin_ctz(rest)) * bins + bin];
                    variance += scale * scale;
                }
                sd_variances_row(variances, n, bin)[j] = variance;
            }
    }
    return STEMD_OK;
}

static stemd_status refresh_through_audio(const sd_guide *guide, sd_job *job, const sd_stft *stft,
                                          const sd_signal *heard, sd_variances *variances,
                                          double share, sd_arena *arena)
{
    const sd_network *network = &guide->network;
    int count = heard->channels;
    sd_hearing hearings[STEMD_MAX_SOURCES];
    for (int k = 0; k < count; k++)
        hearings[k] = sd_hearing_alloc(network, heard->length, arena);
    sd_signal estimates = sd_signal_buffer(arena, guide->sources, heard->length);
    sd_spectrogram spectrum = sd_spectrogram_alloc(arena, variances->bins, variances->frames, 1);
    if (arena->failed)
        return sd_out_of_memory(job->error);
    for (int k = 0; k < count; k++) {
        sd_signal one = sd_signal_channel(heard, k);
        SD_TRY(sd_network_listen(network, job, &one, &hearings[k], share / count));
    }
    bool own_only = (job->paper || guide->follows_loudest) && count > 1;
    sd_selection parts[STEMD_MAX_SOURCES * STEMD_MAX_SOURCES];
    int part_count = 0;
    for (int k = 0; k < count; k++)
        for (int n = 0; n < guide->sources; n++)
            if (n == k || !own_only)
                parts[part_count++] = (sd_selection){&hearings[k], guide->classes[n], k, n};
    sd_network_extract(network, heard, parts, part_count, estimates.channel);
    for (int n = 0; n < guide->sources; n++) {
        sd_signal estimate = sd_signal_channel(&estimates, n);
        sd_stft_forward(stft, &estimate, &spectrum);
        sd_variances_set(variances, n, &spectrum, 0);
    }
    return STEMD_OK;
}

stemd_status sd_guide_refresh(const sd_guide *guide, sd_job *job, const sd_stft *stft,
                              const sd_spectrogram *estimates, size_t length,
                              sd_variances *variances, double share)
{
    const sd_network *network = &guide->network;
    sd_arena arena = {0};
    stemd_status status;
    if (network->model->architecture == SD_PAPER_MLP && stft->size == network->stft->size &&
        stft->hop == network->stft->hop && stft->bins == network->model->bands) {
        sd_hearing hearing = sd_hearing_alloc(network, length, &arena);
        status = arena.failed ? sd_out_of_memory(job->error)
                              : refresh_directly(guide, job, estimates, &hearing, variances, share);
    } else {
        sd_signal heard =
            sd_signal_buffer(&arena, SD_MIN(estimates->channels, guide->sources), length);
        if (!arena.failed)
            sd_stft_inverse(stft, estimates, &heard);
        status = refresh_through_audio(guide, job, stft, &heard, variances, share, &arena);
    }
    sd_arena_free(&arena);
    (job->paper ? sd_variances_clamp : sd_variances_raise)(variances, guide->floor);
    return status;
}
