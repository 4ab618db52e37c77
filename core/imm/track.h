/* Two ways to find the lead's pitch. Both fill track->hz for the frames of `stft`. */
#ifndef SD_IMM_TRACK_H
#define SD_IMM_TRACK_H

#include "core/imm/fit.h"
#include "core/imm/melody.h"

/* The published first round: fits the model with every atom free, and follows the strongest. */
stemd_status sd_imm_track_by_model(const sd_context *context, const sd_imm_design *design,
                                   const sd_stft *stft, const sd_signal *mix,
                                   const sd_imm_round *round, sd_random *random,
                                   sd_imm_track *track);

/* The transform that sd_imm_track_by_harmonics is tuned to. nullptr when out of memory. */
sd_stft *sd_imm_harmonics_stft(int rate, sd_pool *pool);

/* Follows the pitch whose harmonics stand highest above the spectrum around them. */
stemd_status sd_imm_track_by_harmonics(const sd_context *context, int rate,
                                       const sd_imm_scale *scale, const sd_stft *stft,
                                       const sd_signal *signal, sd_imm_track *track);

#endif
