/* What the methods that model a room have in common. */
#ifndef SD_DEMIXING_H
#define SD_DEMIXING_H

#include "core/methods/method.h"
#include "core/source/nmf.h"
#include "core/spatial/demixer.h"

/* The first member of such a method's state. */
typedef struct {
    sd_stft *stft;
    int sources, iterations;
    uint64_t seed;
} sd_room_settings;

/* Allocates `size` bytes of state, and reads the STFT, `iterations` and `seed`. */
stemd_status sd_room_start(sd_job *job, const sd_block *first, size_t size, int best_iterations,
                           void **state);
void sd_room_stop(void *state);

/* Adds the unnamed stems that `sources` asks for. */
stemd_status sd_room_add_sources(sd_job *job, sd_room_settings *settings, bool determined);

/* Transforms the block, and starts a demixer on it for `sources` sources. */
stemd_status sd_demixing_begin(sd_job *job, const sd_stft *stft, const sd_signal *mix, int sources,
                               sd_arena *arena, sd_demixer *demixer);

/* Phases of AuxIVA and of ILRMA from a random start. `share` is of the block's progress. */
stemd_status sd_run_auxiva(sd_job *job, sd_demixer *demixer, int sources, int iterations,
                           double share);
stemd_status sd_run_ilrma(sd_job *job, sd_demixer *demixer, int sources, size_t bases, sd_ggd ggd,
                          sd_random *random, int iterations, double share);

/* Back-projects the first job->stem_count outputs into `images`. */
stemd_status sd_demixing_finish(sd_job *job, const sd_stft *stft, const sd_demixer *demixer,
                                const sd_block *block, sd_signal *images);

#endif
