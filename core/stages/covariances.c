/* The stages whose spatial model is a covariance matrix for each source and bin. */
#include "core/spatial/diagonal.h"
#include "core/spatial/full_rank.h"
#include "core/stages/stages.h"

/* The exponent of the multiplicative updates that keeps a Gaussian model's cost from rising. */
static const float GAUSSIAN_EXPONENT = 0.5F;

typedef struct {
    sd_diagonal diagonal;
    sd_demixer *demixer;
} fastmnmf;

static void filter_diagonal(const void *model, int source, sd_spectrogram *out)
{
    const fastmnmf *fit = model;
    sd_diagonal_image(&fit->diagonal, fit->demixer, source, out);
}

stemd_status sd_stage_fastmnmf(sd_workspace *work, const sd_stage *stage)
{
    sd_nmf nmf;
    fastmnmf fit = {.demixer = &work->demixer};
    SD_TRY(sd_start_nmf(work, &nmf, work->plan->sources, stage->bases, GAUSSIAN_EXPONENT));
    sd_diagonal_init(&fit.diagonal, &nmf, work->mix.channels);
    SD_TRY(sd_demixer_iterate(fit.demixer, work->context, &fit.diagonal.base, stage->iterations));
    return stage->wiener_filter ? sd_synthesise_images(work, filter_diagonal, &fit) : STEMD_OK;
}

stemd_status sd_stage_mnmf(sd_workspace *work, const sd_stage *stage)
{
    sd_nmf nmf;
    sd_full_rank model;
    sd_full_rank_init(&model, &work->demixer, work->plan->sources, &work->scratch);
    SD_TRY(sd_start_nmf(work, &nmf, work->plan->sources, stage->bases, GAUSSIAN_EXPONENT));
    if (stage->from_demixer)
        sd_full_rank_follow_demixer(&model);
    SD_TRY(sd_full_rank_iterate(&model, work->context, SD_LOW_RANK_VARIANCES, &nmf,
                                stage->iterations));
    return sd_synthesise_images(work, sd_full_rank_image, &model);
}

stemd_status sd_stage_duong(sd_workspace *work, const sd_stage *stage)
{
    const sd_spectrogram *x = &work->demixer.x;
    int sources = work->plan->sources;
    sd_full_rank model;
    sd_full_rank_init(&model, &work->demixer, sources, &work->scratch);
    sd_spectrogram estimates = sd_spectrogram_alloc(&work->scratch, x->bins, x->frames, sources);
    if (work->scratch.failed)
        return sd_out_of_memory(work->context->error);
    for (int done = 0; done < stage->iterations; done += stage->refresh_every) {
        int count = SD_MIN(stage->refresh_every, stage->iterations - done);
        double share = stage->share * count / stage->iterations;
        for (int n = 0; done && n < sources; n++) {
            SD_TRY(sd_check_cancelled(work->context));
            sd_full_rank_image(&model, n, &work->spare);
            sd_spectrogram_copy_channel(&work->spare, stage->reference, &estimates, n);
        }
        if (done)
            sd_full_rank_normalise(&model);
        SD_TRY(sd_refresh_variances(work, stage, done ? &estimates : nullptr, &model.variances,
                                    share / 2));
        SD_TRY(sd_begin_stage(work->context, "duong", share / 2));
        SD_TRY(sd_full_rank_iterate(&model, work->context, SD_FIXED_VARIANCES, nullptr, count));
    }
    return sd_synthesise_images(work, sd_full_rank_image, &model);
}
