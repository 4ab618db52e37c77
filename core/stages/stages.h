/* The stages, each a thin layer between the plan and a model of core/source or core/spatial. */
#ifndef SD_STAGES_H
#define SD_STAGES_H

#include "core/source/nmf.h"
#include "core/spatial/permutation.h"
#include "core/stages/chain.h"

/* One block on its way down the chain. */
typedef struct {
    sd_chain *chain;
    const sd_plan *plan;
    const sd_context *context;
    sd_block *block;
    sd_signal whole; /* `recalled` samples of excerpts and then the block, at unit power */
    size_t recalled;
    const bool
        *skipped; /* for each of the block's moments, whether it was left out; may be nullptr */
    sd_signal
        withheld; /* the part of `whole` that is kept from the stages that learn; may be empty */
    float scale, scales[STEMD_MAX_MICROPHONES]; /* the factor that took, and that times each
                                                   channel's gain */
    sd_signal mix;                       /* the band and span of `whole` that is being worked on */
    sd_signal *images;                   /* of `mix`, once a stage has made them */
    sd_signal second[STEMD_MAX_SOURCES]; /* other estimates, for the post-filter */
    bool misleading;                     /* later blocks should not start from this one */
    bool finished;                       /* the later stages would gain nothing */
    float most_change;                   /* that the post-filter may make; 0 for any */
    sd_bands bands;
    sd_random random;

    /* From the STFT stage until there are images. */
    sd_stft *stft;
    sd_demixer demixer;
    sd_spectrogram spare;  /* shaped like the demixer's */
    sd_variances clusters; /* each source's power, if a stage has clustered the points */
    sd_arena spectra;

    sd_arena scratch; /* freed after each stage */
} sd_workspace;

typedef stemd_status sd_stage_function(sd_workspace *work, const sd_stage *stage);

sd_stage_function sd_stage_stft, sd_stage_auxiva, sd_stage_ilrma, sd_stage_idlma,
    sd_stage_permutation, sd_stage_projection_back, sd_stage_polish;
sd_stage_function sd_stage_fastmnmf, sd_stage_mnmf, sd_stage_duong;
sd_stage_function sd_stage_network, sd_stage_panning;
sd_stage_function sd_stage_cacgmm, sd_stage_cluster_start;
sd_stage_function sd_stage_identity, sd_stage_stillness, sd_stage_canceller, sd_stage_full_rank,
    sd_stage_postfilter;

sd_stage_function sd_run_stage;

/* Frees all that lasts from the STFT stage until there are images. */
void sd_free_spectra(sd_workspace *work);

/* Aligns the demixer's permutations and rescales its outputs. `guide` may be nullptr. */
stemd_status sd_align_outputs(sd_workspace *work, const sd_variances *guide, sd_guide_role role);

/* Makes work->images, with samples yet to be set. Asking late lets them take memory that earlier
 * stages have freed. */
stemd_status sd_make_images(sd_workspace *work);

/* Makes the images from their spectrograms, which `imager` puts in `out`. */
typedef void (*sd_imager)(const void *model, int source, sd_spectrogram *out);
stemd_status sd_synthesise_images(sd_workspace *work, sd_imager imager, const void *model);

/* Factors in work->scratch, at their random start or at the one that the caller gave. */
stemd_status sd_start_nmf(sd_workspace *work, sd_nmf *nmf, int sources, size_t bases,
                          float exponent);

/* Sets the variances from the network, as the next `share` of the block. `estimates` is nullptr for
 * the mixture at the stage's reference microphone. */
stemd_status sd_refresh_variances(sd_workspace *work, const sd_stage *stage,
                                  const sd_spectrogram *estimates, sd_variances *variances,
                                  double share);

#endif
