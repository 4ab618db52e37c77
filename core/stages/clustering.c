/* The stages that cluster points by their direction. */
#include "core/spatial/clustering.h"
#include "core/kernels/kernels.h"
#include "core/spatial/permutation.h"
#include "core/stages/stages.h"

/* Fills the first out->channels channels with the mixture under one source's mask. */
static void apply_mask(const sd_spectrogram *x, const sd_variances *masks, int source,
                       const sd_spectrogram *out)
{
    for (size_t bin = 0; bin < x->bins; bin++)
        for (size_t at = 0; at < 2 * out->channels * x->stride; at += x->stride)
            sd_kernels()->multiply(sd_spectrogram_row(out, bin, 0) + at,
                                   sd_spectrogram_row(x, bin, 0) + at,
                                   sd_variances_row(masks, source, bin), x->stride);
}

/* Fills each source's `images`, which may have fewer channels than the mixture. */
static stemd_status cluster(sd_workspace *work, const sd_stft *stft, int iterations, int sources,
                            sd_signal *images)
{
    size_t frames = sd_stft_frames(stft, work->mix.length);
    sd_spectrogram x = sd_spectrogram_alloc(&work->scratch, stft->bins, frames, work->mix.channels);
    sd_spectrogram masked =
        sd_spectrogram_alloc(&work->scratch, stft->bins, frames, images->channels);
    sd_variances masks = sd_variances_alloc(&x, sources, work->context->pool, &work->scratch);
    if (work->scratch.failed)
        return sd_out_of_memory(work->context->error);
    sd_stft_forward(stft, &work->mix, &x);
    SD_TRY(sd_cluster(work->context, &x, (double)work->plan->split.low_rate / (double)stft->size,
                      iterations, &masks));
    for (int n = 0; n < sources; n++) {
        apply_mask(&x, &masks, n, &masked);
        sd_stft_inverse(stft, &masked, &images[n]);
    }
    return STEMD_OK;
}

static stemd_status cluster_into(sd_workspace *work, const sd_stage *stage, int sources,
                                 sd_signal *images)
{
    sd_stft *stft = sd_stft_of_shape(stage->stft, work->context->pool);
    stemd_status status = stft ? cluster(work, stft, stage->iterations, sources, images)
                               : sd_out_of_memory(work->context->error);
    sd_stft_destroy(stft);
    return status;
}

stemd_status sd_stage_cacgmm(sd_workspace *work, const sd_stage *stage)
{
    SD_TRY(sd_make_images(work));
    return cluster_into(work, stage, work->plan->sources, work->images);
}

/* The clusters' powers are the variances for a few iterations of projection, and guide alignment.
 */
stemd_status sd_stage_cluster_start(sd_workspace *work, const sd_stage *stage)
{
    const float floor_share = 1e-3F; /* of each bin's mean variance */
    const int projections = 4;
    const sd_context *context = work->context;
    int sources = SD_MIN(work->plan->sources, work->mix.channels);
    sd_signal estimates[STEMD_MAX_SOURCES] = {};
    for (int n = 0; n < sources; n++)
        estimates[n] = sd_signal_buffer(&work->scratch, 1, work->mix.length);
    sd_variances variances = work->clusters =
        sd_variances_alloc(&work->spare, sources, context->pool, &work->spectra);
    if (work->scratch.failed || work->spectra.failed)
        return sd_out_of_memory(context->error);
    SD_TRY(cluster_into(work, stage, sources, estimates));
    for (int n = 0; n < sources; n++) {
        sd_stft_forward(work->stft, &estimates[n], &work->spare);
        sd_variances_set(&variances, n, &work->spare, 0);
    }
    sd_variances_raise(&variances, floor_share);
    sd_given_model model = sd_given_model_of(&variances, 2);
    SD_TRY(sd_demixer_iterate(&work->demixer, context, &model.base, projections));
    return sd_align_outputs(work, &variances, SD_GUIDE_ALONE);
}
