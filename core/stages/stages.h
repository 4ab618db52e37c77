/* The stages, each a thin layer between the plan and a model of core/source or core/spatial. */
#ifndef SD_STAGES_H
#define SD_STAGES_H

#include "core/source/nmf.h"
#include "core/spatial/demixer.h"
#include "core/stages/chain.h"

/* One block on its way down the chain. */
typedef struct {
    sd_chain *chain;
    const sd_plan *plan;
    const sd_context *context;
    const sd_block *block;
    sd_signal mix;     /* the band that is being worked on */
    sd_signal *images; /* of `mix`, once a stage has made them */
    sd_bands bands;
    sd_random random;

    /* From the STFT stage until there are images. */
    sd_stft *stft;
    sd_demixer demixer;
    sd_spectrogram spare; /* shaped like the demixer's */
    sd_arena spectra;

    sd_arena scratch; /* freed after each stage */
} sd_workspace;

typedef stemd_status sd_stage_function(sd_workspace *work, const sd_stage *stage);

sd_stage_function sd_stage_stft, sd_stage_auxiva, sd_stage_ilrma, sd_stage_idlma,
    sd_stage_permutation, sd_stage_projection_back, sd_stage_polish;
sd_stage_function sd_stage_fastmnmf, sd_stage_mnmf, sd_stage_duong;

/* Makes work->images, with samples yet to be set. Asking late lets them take memory that earlier
 * stages have freed. */
stemd_status sd_make_images(sd_workspace *work);

/* Makes the images from their spectrograms, which `imager` puts in `out`. */
typedef void (*sd_imager)(const void *model, int source, sd_spectrogram *out);
stemd_status sd_synthesise_images(sd_workspace *work, sd_imager imager, const void *model);

/* Factors in work->scratch, at their random start or at the one that the caller gave. */
stemd_status sd_start_nmf(sd_workspace *work, sd_nmf *nmf, int sources, size_t bases,
                          float exponent);

/* Sets the variances from the network, as the next `share` of the block. `estimates` is NULL for
 * the mixture at the stage's reference microphone. */
stemd_status sd_refresh_variances(sd_workspace *work, const sd_stage *stage,
                                  const sd_spectrogram *estimates, sd_variances *variances,
                                  double share);

#endif
