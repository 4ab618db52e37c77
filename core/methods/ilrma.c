/* ILRMA (Kitamura et al., 2016 and 2018): NMF for each source, and demixing by IP. */
#include "core/methods/demixing.h"

typedef struct {
    sd_room_settings room;
    size_t bases;
    sd_ggd ggd;
} ilrma;

static stemd_status start(sd_job *job, const sd_block *first, void **state)
{
    SD_TRY(sd_room_start(job, first, sizeof(ilrma), 40, state));
    ilrma *self = *state;
    self->bases = (size_t)sd_job_number(job, STEMD_OPT_BASES, job->paper ? 20 : 10);
    self->ggd.beta = (float)sd_job_number(job, STEMD_OPT_BETA, 2);
    self->ggd.domain = (float)sd_job_number(job, STEMD_OPT_DOMAIN, 2);
    return sd_room_add_sources(job, &self->room, true);
}

static stemd_status separate(sd_job *job, void *state, const sd_block *block, sd_signal *images)
{
    const ilrma *self = state;
    const sd_room_settings *room = &self->room;
    sd_random random = {room->seed};
    sd_demixer demixer;
    SD_TRY(sd_demixing_begin(job, room->stft, &block->mix, room->sources, block->arena, &demixer));
    if (!job->paper) {
        SD_TRY(sd_run_auxiva(job, &demixer, room->sources, 20, 0.1));
        sd_demixer_rescale(&demixer, 0);
        SD_TRY(sd_run_ilrma(job, &demixer, room->sources, 2, self->ggd, &random, 30, 0.2));
        sd_demixer_rescale(&demixer, 0);
    }
    SD_TRY(sd_run_ilrma(job, &demixer, room->sources, self->bases, self->ggd, &random,
                        room->iterations, 0.55));
    return sd_demixing_finish(job, room->stft, &demixer, block, images);
}

const sd_method sd_method_ilrma = {
    {"ilrma", "Blind demixing of microphones with low-rank spectra. Suits talkers."},
    start,
    separate,
    sd_room_stop,
};
