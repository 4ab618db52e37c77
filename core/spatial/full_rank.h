/* The full-rank spatial model (Duong, Vincent and Gribonval, 2010): each source has a covariance
 * matrix R in each bin. It allows more sources than microphones, and echoes longer than the window.
 * Faint fixed noise in the model keeps it invertible on degenerate audio. */
#ifndef SD_FULL_RANK_H
#define SD_FULL_RANK_H

#include "core/source/nmf.h"
#include "core/source/variances.h"
#include "core/spatial/demixer.h"

typedef struct {
    const sd_demixer *demixer; /* for the spectrogram, each bin's level, and the threads */
    sd_variances variances;
    sd_complex *covariances; /* bins x sources x channels x channels */
    float *scratch;
} sd_full_rank;

/* Starts from R = I, with variances to be filled in. Check arena->failed. */
void sd_full_rank_init(sd_full_rank *model, const sd_demixer *demixer, int sources,
                       sd_arena *arena);

/* Starts each source's R near the direction of the demixer's output of that number instead. */
void sd_full_rank_follow_demixer(sd_full_rank *model);

/* Starts one source's R and variances from an estimate of its image. */
void sd_full_rank_follow_image(sd_full_rank *model, int source, const sd_spectrogram *image);

/* Gives each R the trace of the identity. This changes the cost, so it belongs between phases. */
void sd_full_rank_normalise(sd_full_rank *model);

/* What the variances do. With an NMF, R follows Sawada's update (2013), and otherwise Duong's EM.
 */
typedef enum { SD_FIXED_VARIANCES, SD_FREE_VARIANCES, SD_LOW_RANK_VARIANCES } sd_variance_model;

/* One phase of the cost log. `nmf` is only for SD_LOW_RANK_VARIANCES. */
stemd_status sd_full_rank_iterate(sd_full_rank *model, const sd_context *context,
                                  sd_variance_model kind, sd_nmf *nmf, int iterations);

/* The multichannel Wiener estimate of one source of an sd_full_rank; `out` is shaped like the
 * spectrogram. */
void sd_full_rank_image(const void *model, int source, sd_spectrogram *out);

#endif
