/* What the methods that model a room have in common. */
#ifndef SD_DEMIXING_H
#define SD_DEMIXING_H

#include "core/methods/method.h"
#include "core/source/nmf.h"
#include "core/spatial/bands.h"
#include "core/spatial/order.h"

/* One block on its way through a method. */
typedef struct {
    sd_job *job;
    const struct sd_room *room;
    const stemd_start *start; /* the caller's; may be NULL */
    sd_split split;
    sd_demixer demixer;   /* on split.low */
    sd_spectrogram spare; /* shaped like the demixer's, for the method to use */
    sd_random random;
    sd_arena arena, *block_arena;
} sd_demixing;

typedef struct {
    size_t state_size;
    int best_iterations;
    double best_window_ms; /* 0 to choose from the recording */
    bool low_band_only;    /* the high band then follows by demixing; never for preset=paper */
    /* Gets a demixer at W = I, and ends with one of the endings below. */
    stemd_status (*separate)(sd_demixing *run);
} sd_room_method;

/* The first member of such a method's state. */
typedef struct sd_room {
    stemd_status (*separate)(sd_demixing *run);
    sd_bands bands;
    sd_stft *stft; /* at bands.low_rate */
    int sources, iterations;
    uint64_t seed;
} sd_room;

/* These serve as, or within, an sd_method's three functions. */
stemd_status sd_room_start(sd_job *job, const sd_block *first, sd_room_method method, void **state);
stemd_status sd_room_separate(sd_job *job, void *state, const sd_block *block, sd_signal *images);
void sd_room_stop(void *state);

/* How many unnamed sources the job is after. */
int sd_sources_asked(const sd_job *job);

/* With a close microphone on each source, W = I is a good start and fewer iterations serve. */
bool sd_starts_nearly_separated(const sd_job *job);

/* Refuses, or warns of, a recording that demixing cannot split into so many sources. */
stemd_status sd_check_demixable(sd_job *job, int sources);

/* Adds the unnamed stems of a blind method; `demixes` if it has only one output a microphone. */
stemd_status sd_room_add_sources(sd_job *job, sd_room *room, bool demixes);

/* ---- Stages. `share` is of the block's progress. ---- */

/* Prepares W for fewer sources than microphones; call it before any other stage. */
void sd_demixing_prepare(sd_demixing *run);
/* Factors at their random start, or at the one that the caller gave. Check arena->failed. */
void sd_demixing_nmf(sd_demixing *run, sd_nmf *nmf, int sources, size_t bases, float exponent,
                     sd_arena *arena);
stemd_status sd_run_auxiva(sd_demixing *run, int iterations, double share);
stemd_status sd_run_ilrma(sd_demixing *run, size_t bases, sd_ggd ggd, int iterations, double share);
/* Orders the bins and rescales the outputs, ready for the next stage. `guide` may be NULL. */
stemd_status sd_run_ordering(sd_demixing *run, const sd_variances *guide);
/* Coarse source models first find a start that the finer ones would miss. */
stemd_status sd_run_blind_start(sd_demixing *run, double share);

/* ---- Endings ---- */

/* Fills `out`, which is run->spare, with the spectrogram of one image. */
typedef void (*sd_imager)(const void *model, int source, sd_spectrogram *out);
stemd_status sd_finish_with(sd_demixing *run, sd_imager imager, const void *model);
stemd_status sd_finish_by_back_projection(sd_demixing *run);
/* Frees run->arena. */
stemd_status sd_finish_by_polishing(sd_demixing *run, double share);

#endif
