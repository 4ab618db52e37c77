/* Makes training mixtures: random excerpts at random pitch, level and colour, in random rooms. */
#ifndef SD_REMIX_H
#define SD_REMIX_H

#include "core/train/recipe.h"

typedef struct {
    const sd_recipe *recipe;
    int rate;
    size_t frames, length;
    sd_stft *stft;
    sd_fft *room_fft;
    float complex *rooms; /* room_count spectra, sd_padded(length / 2 + 1) apart */
    size_t room_count;
    struct sd_remix_scratch *scratch;
    sd_arena arena;
} sd_remixer;

/* One mixture, as the spectra (frames x bins) of parts that have no stem in common. Stems in no
 * part are silent. */
typedef struct {
    int count;
    unsigned stems[STEMD_MAX_SOURCES];
    float complex *spectra[STEMD_MAX_SOURCES];
} sd_remix;

/* The caller frees the remixer even on failure. */
stemd_status sd_remixer_init(sd_remixer *remixer, const stemd_training *training,
                             const sd_recipe *recipe, const sd_model *model, size_t frames,
                             sd_pool *pool, stemd_error *error);
void sd_remixer_free(sd_remixer *remixer);

/* For use inside pool task `thread`; valid until that thread's next draw. */
const sd_remix *sd_remix_draw(const sd_remixer *remixer, sd_random *random, bool validation,
                              int thread);

#endif
