/* FastMNMF2 (Sekiguchi et al., 2020): NMF for each source, and jointly diagonal covariances. */
#include "core/methods/demixing.h"
#include "core/spatial/diagonal.h"

typedef struct {
    sd_room room;
    size_t bases;
} fastmnmf;

typedef struct {
    sd_diagonal diagonal;
    sd_demixer *demixer;
} fitted;

static void filter(const void *model, int source, sd_spectrogram *out)
{
    const fitted *fit = model;
    sd_diagonal_image(&fit->diagonal, fit->demixer, source, out);
}

static stemd_status separate(sd_demixing *run)
{
    const fastmnmf *self = (const fastmnmf *)run->room;
    sd_nmf nmf;
    fitted fit = {.demixer = &run->demixer};
    sd_demixing_nmf(run, &nmf, self->room.sources, self->bases, 0.5F, &run->arena);
    if (run->arena.failed)
        return sd_out_of_memory(run->job->error);
    sd_diagonal_init(&fit.diagonal, &nmf, run->demixer.x.channels);
    /* With an output for each source, W nearly demixes, and polishing it beats the Wiener filter.
     */
    bool polishes = !run->job->paper && self->room.sources == run->demixer.x.channels;
    if (!run->job->paper)
        SD_TRY(sd_run_blind_start(run, 0.1));
    SD_TRY(sd_demixer_iterate(&run->demixer, &fit.diagonal.base, self->room.iterations, run->job,
                              polishes ? 0.35 : 0.75));
    if (!polishes)
        return sd_finish_with(run, filter, &fit);
    SD_TRY(sd_run_ordering(run, NULL));
    return sd_finish_by_polishing(run, 0.35);
}

static stemd_status start(sd_job *job, const sd_block *first, void **state)
{
    bool determined = sd_sources_asked(job) == job->channels;
    SD_TRY(sd_room_start(
        job, first,
        (sd_room_method){sizeof(fastmnmf), 50, job->channels > 2 ? 0 : 256, determined, separate},
        state));
    fastmnmf *self = *state;
    self->bases = (size_t)sd_job_number(job, STEMD_OPT_BASES, job->paper ? 20 : 8);
    return sd_room_add_sources(job, &self->room, false);
}

const sd_method sd_method_fastmnmf = {
    {"fastmnmf",
     "Blind separation with jointly diagonal covariances. Allows more sources than microphones."},
    start,
    sd_room_separate,
    sd_room_stop,
};
