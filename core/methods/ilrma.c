/* ILRMA (Kitamura et al., 2016 and 2018): NMF for each source, and demixing by IP. */
#include "core/methods/demixing.h"

typedef struct {
    sd_room room;
    size_t bases;
    sd_ggd ggd;
} ilrma;

static stemd_status separate(sd_demixing *run)
{
    const ilrma *self = (const ilrma *)run->room;
    if (run->job->paper) {
        sd_demixing_prepare(run);
        SD_TRY(sd_run_ilrma(run, self->bases, self->ggd, self->room.iterations, 0.85));
        return sd_finish_by_back_projection(run);
    }
    SD_TRY(sd_run_blind_start(run, 0.15));
    SD_TRY(sd_run_ilrma(run, self->bases, self->ggd, self->room.iterations, 0.15));
    SD_TRY(sd_run_ordering(run, NULL));
    return sd_finish_by_polishing(run, 0.5);
}

static stemd_status start(sd_job *job, const sd_block *first, void **state)
{
    int iterations = sd_starts_nearly_separated(job) ? 8 : 15;
    SD_TRY(sd_room_start(job, first, (sd_room_method){sizeof(ilrma), iterations, 0, true, separate},
                         state));
    ilrma *self = *state;
    self->bases = (size_t)sd_job_number(job, STEMD_OPT_BASES, job->paper ? 20 : 10);
    self->ggd.beta = (float)sd_job_number(job, STEMD_OPT_BETA, 2);
    self->ggd.domain = (float)sd_job_number(job, STEMD_OPT_DOMAIN, 2);
    return sd_room_add_sources(job, &self->room, true);
}

const sd_method sd_method_ilrma = {
    {"ilrma",
     "Blind demixing of microphones with low-rank spectra. Suits talkers and microphone bleed."},
    start,
    sd_room_separate,
    sd_room_stop,
};
