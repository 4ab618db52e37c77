/* The stages that improve on a first set of images: each gives a second estimate of every source,
 * and the post-filter then makes one of the two and the mixture. */
#include "core/kernels/kernels.h"
#include "core/source/depth.h"
#include "core/spatial/full_rank.h"
#include "core/stages/completion.h"
#include "core/stages/withholding.h"

#include <string.h>

/* The output for a talker who does not speak is a faint remnant of the others, and can be louder at
 * their microphones than at its own. Dropping it there gives that part back to them. */
static void drop_absent_sources(sd_pool *pool, const sd_signal *mix, const sd_signal *images)
{
    const double least_share = 0.02; /* of the energy at their own microphone */
    for (int k = 0; k < mix->channels; k++) {
        double own = sd_long_dot(pool, images[k].channel[k], images[k].channel[k], mix->length);
        bool absent =
            own < least_share * sd_long_dot(pool, mix->channel[k], mix->channel[k], mix->length);
        for (int c = 0; absent && c < mix->channels; c++)
            if (c != k)
                memset(images[k].channel[c], 0, mix->length * sizeof(float));
    }
}

stemd_status sd_stage_identity(sd_workspace *work, const sd_stage *stage)
{
    const sd_plan *plan = work->plan;
    sd_pool *pool = work->context->pool;
    sd_excerpts *excerpts = &work->chain->excerpts;
    /* A network's classes stay what they are, so their first order holds throughout. */
    if (plan->unnamed && (plan->learns_room || !work->chain->has_learnt))
        sd_order_stems(pool, work->recalled && !plan->close_tracks ? excerpts : nullptr,
                       work->images, plan->stems, work->chain->order);
    sd_signal found[STEMD_MAX_IMAGES], whole[STEMD_MAX_IMAGES];
    memcpy(found, work->images, sizeof found);
    size_t length = work->whole.length - work->recalled;
    work->mix = sd_signal_part(&work->whole, work->recalled, length);
    for (int k = 0; k < sd_image_count(plan); k++) {
        whole[k] = found[plan->unnamed && k < plan->stems ? work->chain->order[k] : k];
        work->images[k] = sd_signal_part(&whole[k], work->recalled, length);
    }
    if (plan->rest == SD_REST_TO_OWNER)
        drop_absent_sources(pool, &work->mix, work->images);
    bool remembers = excerpts->stems && !work->block->last && !work->misleading,
         refines = stage + 1 < plan->stages + plan->stage_count;
    if (remembers || refines)
        SD_TRY(sd_complete_images(work->context, plan, &work->mix, nullptr, work->images));
    if (remembers)
        sd_excerpts_update(excerpts, pool, work->images, 1 / work->scale);
    if (!work->skipped)
        return STEMD_OK;
    SD_TRY(sd_restore_withheld(work, whole));
    work->mix.length = work->block->fresh.length;
    for (int k = 0; k < sd_image_count(plan); k++)
        work->images[k].length = work->mix.length;
    return sd_complete_images(work->context, plan, &work->mix, nullptr, work->images);
}

stemd_status sd_stage_stillness(sd_workspace *work, const sd_stage *stage)
{
    double depth;
    if (!sd_separation_depth(work->context->pool, work->plan->layout.rate, work->images,
                             SD_MAX(work->plan->sources, 2), &depth))
        return sd_out_of_memory(work->context->error);
    work->most_change = depth >= stage->still_db ? stage->most_change : 0;
    work->finished = depth >= stage->still_db && !stage->most_change;
    work->chain->doubt += (depth < stage->poor_db ? 1 : -1) / work->scale;
    return STEMD_OK;
}

static stemd_status make_second(sd_workspace *work, int count)
{
    for (int n = 0; n < count; n++)
        work->second[n] =
            sd_signal_buffer(work->block->arena, work->mix.channels, work->mix.length);
    return work->block->arena->failed ? sd_out_of_memory(work->context->error) : STEMD_OK;
}

/* Each source at its own microphone. */
static sd_signal own_channels(const sd_workspace *work)
{
    sd_signal own = work->mix;
    for (int k = 0; k < own.channels; k++)
        own.channel[k] = work->images[k].channel[k];
    return own;
}

stemd_status sd_stage_canceller(sd_workspace *work, const sd_stage *)
{
    sd_signal first = own_channels(work);
    SD_TRY(make_second(work, 1));
    return sd_cancel_bleed(work->context, &work->plan->canceller, &work->mix, &first, work->second);
}

/* Above stage->bins the second estimate is the first. */
stemd_status sd_stage_full_rank(sd_workspace *work, const sd_stage *stage)
{
    const sd_context *context = work->context;
    int count = sd_image_count(work->plan);
    sd_full_rank model;
    SD_TRY(sd_stage_stft(work, stage));
    sd_full_rank_init(&model, &work->demixer, count, &work->scratch);
    sd_spectrogram first = sd_spectrogram_alloc(&work->scratch, work->spare.bins,
                                                work->spare.frames, work->spare.channels);
    if (work->scratch.failed)
        return sd_out_of_memory(context->error);
    for (int n = 0; n < count; n++) {
        SD_TRY(sd_check_cancelled(context));
        sd_stft_forward(work->stft, &work->images[n], &first);
        sd_full_rank_follow_image(&model, n, &first);
    }
    for (int done = 0; done < stage->iterations; done += stage->refresh_every) {
        sd_variances_smooth(&model.variances, first.data);
        SD_TRY(sd_full_rank_iterate(&model, context, SD_FREE_VARIANCES, nullptr,
                                    stage->refresh_every));
    }
    sd_variances_smooth(&model.variances, first.data);
    SD_TRY(make_second(work, count));
    for (int n = 0; n < count - 1; n++) {
        SD_TRY(sd_check_cancelled(context));
        sd_stft_forward(work->stft, &work->images[n], &first);
        sd_full_rank_image(&model, n, &work->spare);
        sd_kernels()->blend(first.data, -1, work->spare.data, 1,
                            2 * first.bins * first.channels * first.stride);
        sd_stft_inverse(work->stft, &first, &work->second[n]);
        sd_signal_blend(context->pool, &work->second[n], 1, &work->images[n], 1);
    }
    sd_signal_remainder(context->pool, &work->second[count - 1], &work->mix, work->second,
                        count - 1);
    sd_free_spectra(work);
    return STEMD_OK;
}

static stemd_status load_postfilter(sd_chain *chain)
{
    const char *name = chain->plan->postfilter;
    stemd_error *error = chain->context->error;
    if (!chain->postfilter)
        SD_TRY(sd_model_find(name, chain->context->report->runtime, &chain->postfilter, error));
    if (chain->postfilter->architecture != SD_POSTFILTER)
        return stemd_fail(error, STEMD_ERR_MODEL, "model %s is not a post-filter", name);
    return STEMD_OK;
}

stemd_status sd_stage_postfilter(sd_workspace *work, const sd_stage *stage)
{
    sd_chain *chain = work->chain;
    sd_pool *pool = work->context->pool;
    int count = sd_image_count(work->plan);
    sd_candidates sources[STEMD_MAX_SOURCES];
    sd_signal outputs[STEMD_MAX_SOURCES];
    for (int n = 0; n < count; n++) {
        sources[n] =
            (sd_candidates){.mix = work->mix, .first = work->images[n], .second = work->second[n]};
        if (stage->close)
            sources[n] = (sd_candidates){.mix = sd_signal_channel(&work->mix, n),
                                         .first = sd_signal_channel(&work->images[n], n),
                                         .second = sd_signal_channel(work->second, n)};
        outputs[n] = sd_signal_buffer(&work->scratch, sources[n].mix.channels, work->mix.length);
    }
    if (work->scratch.failed)
        return sd_out_of_memory(work->context->error);
    if (chain->observer)
        return chain->observer(chain->observer_context, sources, count, work->scales);
    SD_TRY(load_postfilter(chain));

    SD_TRY(sd_postfilter_apply(work->context, chain->postfilter, work->plan->layout.rate, sources,
                               count, stage->close, work->most_change, outputs));
    for (int n = 0; n < count; n++) {
        /* What leaves a track joins another image there, so that the images still add up. */
        if (stage->close) {
            sd_signal bleed = sd_signal_channel(&work->images[(n + 1) % count], n);
            sd_signal_blend(pool, &bleed, 1, &sources[n].first, 1);
            sd_signal_blend(pool, &bleed, 1, &outputs[n], -1);
        }
        sd_signal_blend(pool, &sources[n].first, 0, &outputs[n], 1);
    }
    return STEMD_OK;
}
