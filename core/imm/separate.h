/* IMM (Durrieu, EUSIPCO 2009): a lead and its accompaniment, in three rounds. The first finds the
 * melody, the second fits the model with the lead held to it (V-IMM), and the third adds the lead's
 * unvoiced part (VU-IMM). */
#ifndef SD_IMM_SEPARATE_H
#define SD_IMM_SEPARATE_H

#include "core/imm/fit.h"
#include "core/imm/melody.h"

typedef struct {
    int rate;
    sd_stft_shape stft;
    double knee_hz;       /* bands widen by a bin at each multiple of it */
    sd_imm_design design; /* without its bands and spectra */
    sd_imm_round round;
    int unvoiced_iterations; /* 0 for no third round */
    bool stereo, smooth_filters;
    uint64_t seed;
    const stemd_melody *melody; /* the user's; may be nullptr */

    /* Uses the cues of core/imm/cues.h, and tracks the melody by its harmonics. */
    bool uses_cues;
    float start_offset;    /* added to the random factors, which makes them more even */
    float lead_start_gain; /* on the recording's level; 0 leaves the factors as drawn */
    double unvoiced_hz;    /* the unvoiced source is hiss above this; 0 for white, and everywhere */
    double consonant_seconds; /* how far from a sung note such hiss may lie */
    double silent_share; /* of the lead's usual level, under which the melody is silent; or 0 */
} sd_imm_settings;

typedef struct {
    const sd_imm_settings *settings;
    sd_stft *stft, *harmonics_stft;
    sd_imm_design design;
    sd_random random;
    stemd_melody melody; /* so far */
    sd_arena arena;
} sd_imm;

static inline bool sd_imm_is_playable(double hz, int rate)
{
    return hz >= 16 && hz < 0.45 * rate;
}

/* `settings` must outlive it. The caller frees it even on failure; zeroed is fine too. */
stemd_status sd_imm_init(sd_imm *imm, const sd_context *context, const sd_imm_settings *settings);
void sd_imm_free(sd_imm *imm);

/* Fills images[0] with the lead and images[1] with the accompaniment of a block that begins at
 * sample `start`, and whose first `overlap` samples the last block also held. */
stemd_status sd_imm_separate(sd_imm *imm, const sd_context *context, const sd_signal *mix,
                             int64_t start, size_t overlap, sd_signal *images, sd_arena *arena);

/* Hands over the melody of a recording of `length` samples, and warns if the user's did not fit. */
stemd_status sd_imm_finish(sd_imm *imm, const sd_context *context, int64_t length,
                           stemd_melody *melody);

#endif
