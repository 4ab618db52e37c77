/* AuxIVA (Ono, 2011): a flat spectrum for each source, and demixing by iterative projection. */
#include "core/methods/demixing.h"

static stemd_status separate(sd_demixing *run)
{
    sd_demixing_prepare(run);
    SD_TRY(sd_run_auxiva(run, run->room->iterations, 0.85));
    if (!run->job->paper)
        SD_TRY(sd_run_ordering(run, NULL));
    return sd_finish_by_back_projection(run);
}

static stemd_status start(sd_job *job, const sd_block *first, void **state)
{
    SD_TRY(sd_room_start(job, first, (sd_room_method){sizeof(sd_room), 30, .separate = separate},
                         state));
    return sd_room_add_sources(job, *state, true);
}

const sd_method sd_method_auxiva = {
    {"auxiva", "Blind demixing of microphones by independent vector analysis. The quickest."},
    start,
    sd_room_separate,
    sd_room_stop,
};
