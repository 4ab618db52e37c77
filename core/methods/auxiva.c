/* AuxIVA (Ono, 2011): a flat spectrum for each source, and demixing by iterative projection. */
#include "core/methods/demixing.h"

static stemd_status start(sd_job *job, const sd_block *first, void **state)
{
    SD_TRY(sd_room_start(job, first, sizeof(sd_room_settings), 50, state));
    return sd_room_add_sources(job, *state, true);
}

static stemd_status separate(sd_job *job, void *state, const sd_block *block, sd_signal *images)
{
    const sd_room_settings *room = state;
    sd_demixer demixer;
    SD_TRY(sd_demixing_begin(job, room->stft, &block->mix, room->sources, block->arena, &demixer));
    SD_TRY(sd_run_auxiva(job, &demixer, room->sources, room->iterations, 0.85));
    return sd_demixing_finish(job, room->stft, &demixer, block, images);
}

const sd_method sd_method_auxiva = {
    {"auxiva", "Blind demixing of microphones by independent vector analysis. The quickest."},
    start,
    separate,
    sd_room_stop,
};
