/* Multichannel NMF (Sawada et al., 2013): NMF and a full-rank covariance for each source. */
#include "core/methods/demixing.h"
#include "core/spatial/full_rank.h"

typedef struct {
    sd_room room;
    size_t bases;
} mnmf;

static stemd_status separate(sd_demixing *run)
{
    const mnmf *self = (const mnmf *)run->room;
    sd_nmf nmf;
    sd_full_rank model;
    sd_demixing_nmf(run, &nmf, self->room.sources, self->bases, 0.5F, &run->arena);
    sd_full_rank_init(&model, &run->demixer, self->room.sources, &run->arena);
    if (run->arena.failed)
        return sd_out_of_memory(run->job->error);
    if (!run->job->paper) {
        SD_TRY(sd_run_blind_start(run, 0.05));
        sd_full_rank_follow_demixer(&model);
    }
    SD_TRY(sd_full_rank_iterate(&model, &nmf, self->room.iterations, run->job, 0.8));
    return sd_finish_with(run, sd_full_rank_image, &model);
}

static stemd_status start(sd_job *job, const sd_block *first, void **state)
{
    bool determined = sd_sources_asked(job) == job->channels;
    SD_TRY(sd_room_start(job, first, (sd_room_method){sizeof(mnmf), 40, 512, determined, separate},
                         state));
    mnmf *self = *state;
    self->bases = (size_t)sd_job_number(job, STEMD_OPT_BASES, job->paper ? 20 : 8);
    return sd_room_add_sources(job, &self->room, false);
}

const sd_method sd_method_mnmf = {
    {"mnmf",
     "Blind separation with full-rank covariances. Allows more sources than microphones; slow."},
    start,
    sd_room_separate,
    sd_room_stop,
};
