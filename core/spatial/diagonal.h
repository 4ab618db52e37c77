/* The jointly diagonal spatial model of FastMNMF2 (Sekiguchi et al., 2020). One matrix W
 * diagonalises every source's covariance, so output m is Gaussian with variance sum_n g_nm v_n.
 * To a demixer that is just another source model, and W follows the same iterative projection. */
#ifndef SD_DIAGONAL_H
#define SD_DIAGONAL_H

#include "core/source/nmf.h"
#include "core/spatial/demixer.h"

typedef struct {
    sd_source_model base;
    sd_nmf *nmf;
    int outputs;
    float gains[STEMD_MAX_SOURCES][STEMD_MAX_MICROPHONES];
    float sums[SD_CHUNKS][2][STEMD_MAX_SOURCES][STEMD_MAX_MICROPHONES]; /* for updating the gains */
} sd_diagonal;

/* Sources take the outputs in turn, and have a small gain on the rest. */
void sd_diagonal_init(sd_diagonal *model, sd_nmf *nmf, int outputs);

/* The multichannel Wiener estimate of one source; `out` is shaped like the spectrogram. */
void sd_diagonal_image(const sd_diagonal *model, sd_demixer *demixer, int source,
                       sd_spectrogram *out);

#endif
