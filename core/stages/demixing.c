/* The stages whose spatial model is a demixing matrix in each bin. */
#include "core/source/flat.h"
#include "core/spatial/polish.h"
#include "core/spatial/refit.h"
#include "core/stages/stages.h"

#include <string.h>

/* How many of the demixer's outputs are sources rather than background. */
static int demixed_sources(const sd_workspace *work)
{
    return SD_MIN(work->plan->sources, work->mix.channels);
}

stemd_status sd_stage_stft(sd_workspace *work, const sd_stage *stage)
{
    const sd_context *context = work->context;
    const sd_signal *mix = &work->mix;
    sd_stft_destroy(work->stft);
    const sd_stft *stft = work->stft = sd_stft_of_shape(stage->stft, context->pool);
    if (!stft)
        return sd_out_of_memory(context->error);
    size_t frames = sd_stft_frames(stft, mix->length),
           bins = stage->bins ? stage->bins : stft->bins;
    sd_spectrogram x = sd_spectrogram_alloc(&work->spectra, bins, frames, mix->channels);
    work->spare = sd_spectrogram_alloc(&work->spectra, bins, frames, mix->channels);
    if (work->spectra.failed)
        return sd_out_of_memory(context->error);
    sd_stft_forward(stft, mix, &x);
    sd_demixer_init(&work->demixer, &x, context->pool, &work->spectra);
    if (work->spectra.failed)
        return sd_out_of_memory(context->error);

    const stemd_start *start = work->plan->start;
    if (start && (start->bins != x.bins || start->frames != frames))
        return stemd_fail(context->error, STEMD_ERR_OPTION,
                          "the start must have %zu bins and %zu frames", x.bins, frames);
    const sd_complex *given = start ? (const sd_complex *)start->demixing : nullptr;
    if (stage->carries)
        given = work->chain->demixing;
    for (size_t bin = 0; given && bin < x.bins; bin++)
        sd_demixer_set(&work->demixer, bin, given + bin * x.channels * x.channels);
    if (!given && stage->principal_components)
        sd_demixer_start_from_components(&work->demixer);
    return STEMD_OK;
}

void sd_free_spectra(sd_workspace *work)
{
    sd_arena_free(&work->spectra);
    work->clusters = (sd_variances){};
}

stemd_status sd_stage_auxiva(sd_workspace *work, const sd_stage *stage)
{
    sd_source_model *model = sd_flat_model(&work->demixer.x, demixed_sources(work), &work->scratch);
    return model ? sd_demixer_iterate(&work->demixer, work->context, model, stage->iterations)
                 : sd_out_of_memory(work->context->error);
}

stemd_status sd_start_nmf(sd_workspace *work, sd_nmf *nmf, int sources, size_t bases,
                          float exponent)
{
    sd_nmf_init(nmf, &work->demixer.x, sources, bases, exponent, &work->random, &work->scratch);
    if (work->scratch.failed)
        return sd_out_of_memory(work->context->error);
    if (work->plan->start)
        sd_nmf_set(nmf, work->plan->start);
    return STEMD_OK;
}

stemd_status sd_stage_ilrma(sd_workspace *work, const sd_stage *stage)
{
    sd_nmf nmf;
    SD_TRY(sd_start_nmf(work, &nmf, demixed_sources(work), stage->bases,
                        sd_low_rank_exponent(stage->ggd)));
    sd_source_model *model = sd_low_rank_model(&nmf, stage->ggd, &work->scratch);
    return model ? sd_demixer_iterate(&work->demixer, work->context, model, stage->iterations)
                 : sd_out_of_memory(work->context->error);
}

stemd_status sd_align_outputs(sd_workspace *work, const sd_variances *guide, sd_guide_role role)
{
    if (!sd_align_permutations(&work->demixer, demixed_sources(work), guide, role))
        return sd_out_of_memory(work->context->error);
    sd_demixer_rescale(&work->demixer, SD_NEAREST_MICROPHONE);
    return STEMD_OK;
}

stemd_status sd_stage_permutation(sd_workspace *work, const sd_stage *stage)
{
    if (!stage->close)
        return sd_align_outputs(work, work->clusters.values ? &work->clusters : nullptr,
                                SD_GUIDE_HINTS);
    /* Close microphones are a guide in themselves, even to a talker who has yet to speak. */
    const sd_spectrogram *x = &work->demixer.x;
    sd_variances powers = sd_variances_alloc(x, x->channels, work->context->pool, &work->scratch);
    if (work->scratch.failed)
        return sd_out_of_memory(work->context->error);
    for (int c = 0; c < x->channels; c++)
        sd_variances_set(&powers, c, x, c);
    return sd_align_outputs(work, &powers, SD_GUIDE_LEADS);
}

stemd_status sd_refresh_variances(sd_workspace *work, const sd_stage *stage,
                                  const sd_spectrogram *estimates, sd_variances *variances,
                                  double share)
{
    SD_TRY(sd_begin_stage(work->context, "network", share));
    if (work->chain->network.demucs)
        return sd_stereo_variances(&work->chain->network, work->context, &work->plan->network,
                                   work->stft, work->plan->split.low_rate, &work->whole,
                                   stage->reference, work->mix.length, variances);
    sd_spectrogram mixture = work->spare;
    mixture.channels = 1;
    if (!estimates)
        sd_spectrogram_copy_channel(&work->demixer.x, stage->reference, &mixture, 0);
    return sd_network_variances(&work->chain->network, work->context, &work->plan->network,
                                work->stft, estimates ? estimates : &mixture, work->mix.length,
                                variances);
}

stemd_status sd_stage_idlma(sd_workspace *work, const sd_stage *stage)
{
    const sd_context *context = work->context;
    sd_variances variances =
        sd_variances_alloc(&work->demixer.x, work->plan->sources, context->pool, &work->scratch);
    if (work->scratch.failed)
        return sd_out_of_memory(context->error);
    sd_given_model model = sd_given_model_of(&variances, stage->ggd.beta);
    for (int done = 0; done < stage->iterations; done += stage->refresh_every) {
        int count = SD_MIN(stage->refresh_every, stage->iterations - done);
        double share = stage->share * count / stage->iterations;
        bool has_outputs = done || stage->from_demixer;
        if (has_outputs && stage->as_published)
            sd_demixer_rescale(&work->demixer, stage->reference); /* IDLMA equation 12 */
        if (has_outputs)
            sd_demixer_outputs(&work->demixer, &work->spare);
        SD_TRY(sd_refresh_variances(work, stage, has_outputs ? &work->spare : nullptr, &variances,
                                    0.8 * share));
        SD_TRY(sd_begin_stage(context, "idlma", 0.2 * share));
        SD_TRY(sd_demixer_iterate(&work->demixer, context, &model.base, count));
        if (stage->as_published)
            continue;
        SD_TRY(sd_begin_stage(context, "permutation", 0));
        SD_TRY(sd_align_outputs(work, &variances, SD_GUIDE_HINTS));
    }
    return STEMD_OK;
}

stemd_status sd_synthesise_images(sd_workspace *work, sd_imager imager, const void *model)
{
    SD_TRY(sd_make_images(work));
    for (int n = 0; n < work->plan->sources; n++) {
        SD_TRY(sd_check_cancelled(work->context));
        imager(model, n, &work->spare);
        sd_stft_inverse(work->stft, &work->spare, &work->images[n]);
    }
    sd_free_spectra(work);
    return STEMD_OK;
}

static void project_back(const void *demixer, int source, sd_spectrogram *out)
{
    sd_demixer_image(demixer, source, out);
}

stemd_status sd_stage_projection_back(sd_workspace *work, const sd_stage *)
{
    return sd_synthesise_images(work, project_back, &work->demixer);
}

static stemd_status carry_demixing(const sd_workspace *work)
{
    sd_chain *chain = work->chain;
    size_t count = work->demixer.x.bins * work->mix.channels * work->mix.channels;
    if (!chain->demixing)
        chain->demixing = sd_arena_alloc(&chain->arena, count, sizeof *chain->demixing);
    if (!chain->demixing)
        return sd_out_of_memory(work->context->error);
    memcpy(chain->demixing, work->demixer.w, count * sizeof *chain->demixing);
    return STEMD_OK;
}

stemd_status sd_stage_polish(sd_workspace *work, const sd_stage *stage)
{
    if (stage->carries && !work->block->last && !work->misleading)
        SD_TRY(carry_demixing(work));
    sd_signal outputs = sd_signal_buffer(&work->scratch, work->mix.channels, work->mix.length);
    if (work->scratch.failed)
        return sd_out_of_memory(work->context->error);
    sd_demixer_outputs(&work->demixer, &work->spare);
    sd_stft_inverse(work->stft, &work->spare, &outputs);
    sd_free_spectra(work);
    sd_polish_settings settings = {
        .iterations = stage->iterations, .taps = stage->taps, .window = stage->stft.size};
    SD_TRY(sd_polish(work->context, &settings, &outputs));
    SD_TRY(sd_begin_stage(work->context, "projection_back", 0));
    SD_TRY(sd_make_images(work));
    outputs.channels = work->plan->sources;
    return sd_refit_images(work->context, stage->refit, &work->mix, &outputs, work->images);
}
