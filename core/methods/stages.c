/* The stages that methods chain to fit a demixer. */
#include "core/methods/demixing.h"
#include "core/source/flat.h"

/* How many of the demixer's outputs are sources rather than background. */
static int demixed_sources(const sd_demixing *run)
{
    return SD_MIN(run->room->sources, run->demixer.x.channels);
}

void sd_demixing_prepare(sd_demixing *run)
{
    if (run->room->sources < run->demixer.x.channels && !(run->start && run->start->demixing))
        sd_demixer_start_from_components(&run->demixer);
}

void sd_demixing_nmf(sd_demixing *run, sd_nmf *nmf, int sources, size_t bases, float exponent,
                     sd_arena *arena)
{
    sd_nmf_init(nmf, &run->demixer.x, sources, bases, exponent, &run->random, arena);
    if (run->start && !arena->failed)
        sd_nmf_set(nmf, run->start);
}

static stemd_status iterate_and_free(sd_demixing *run, sd_source_model *model, int iterations,
                                     double share, sd_arena *arena)
{
    stemd_status status =
        model ? sd_demixer_iterate(&run->demixer, model, iterations, run->job, share)
              : sd_out_of_memory(run->job->error);
    sd_arena_free(arena);
    return status;
}

stemd_status sd_run_auxiva(sd_demixing *run, int iterations, double share)
{
    sd_arena arena = {0};
    return iterate_and_free(run, sd_flat_model(&run->demixer.x, demixed_sources(run), &arena),
                            iterations, share, &arena);
}

stemd_status sd_run_ilrma(sd_demixing *run, size_t bases, sd_ggd ggd, int iterations, double share)
{
    sd_arena arena = {0};
    sd_nmf nmf;
    sd_demixing_nmf(run, &nmf, demixed_sources(run), bases, sd_low_rank_exponent(ggd), &arena);
    return iterate_and_free(run, sd_low_rank_model(&nmf, ggd, &arena), iterations, share, &arena);
}

stemd_status sd_run_ordering(sd_demixing *run, const sd_variances *guide)
{
    SD_TRY(sd_job_advance(run->job, "ordering", 0.01));
    const sd_spectrogram *x = &run->demixer.x;
    sd_arena arena = {0};
    sd_variances microphones;
    /* Close microphones are a guide in themselves, even to a talker who has yet to speak. */
    if (!guide && sd_starts_nearly_separated(run->job)) {
        microphones = sd_variances_alloc(x, x->channels, run->job->pool, &arena);
        for (int c = 0; !arena.failed && c < x->channels; c++)
            sd_variances_set(&microphones, c, x, c);
        guide = &microphones;
    }
    bool ordered =
        !arena.failed && sd_order_bins(&run->demixer, demixed_sources(run), guide,
                                       guide == &microphones ? SD_GUIDE_LEADS : SD_GUIDE_HINTS);
    sd_arena_free(&arena);
    if (!ordered)
        return sd_out_of_memory(run->job->error);
    sd_demixer_rescale(&run->demixer, SD_NEAREST_MICROPHONE);
    return STEMD_OK;
}

stemd_status sd_run_blind_start(sd_demixing *run, double share)
{
    sd_demixing_prepare(run);
    bool head_start = sd_starts_nearly_separated(run->job);
    SD_TRY(sd_run_auxiva(run, head_start ? 6 : 20, share / 3));
    SD_TRY(sd_run_ordering(run, NULL));
    if (head_start)
        return STEMD_OK;
    SD_TRY(sd_run_ilrma(run, 2, (sd_ggd){2, 2}, 15, 2 * share / 3));
    return sd_run_ordering(run, NULL);
}
