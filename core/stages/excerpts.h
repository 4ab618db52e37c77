/* Keeps each stem on one source for a whole recording.
 *
 * A block in which a talker is silent cannot teach a method where that talker sits. So a recent
 * excerpt of each source is remembered and played again at the start of every block. The method
 * then hears everyone, and its outputs are recognised by how they match the earlier stems. */
#ifndef SD_EXCERPTS_H
#define SD_EXCERPTS_H

#include "core/dsp/signal.h"

typedef struct {
    int stems;
    size_t excerpt;                      /* samples a source */
    sd_signal images[STEMD_MAX_SOURCES]; /* each stem over all the excerpts, end to end */
    double energy[STEMD_MAX_SOURCES];    /* of each source in its own excerpt */
} sd_excerpts;

/* Check arena->failed. */
void sd_excerpts_init(sd_excerpts *excerpts, int stems, int channels, size_t excerpt,
                      sd_arena *arena);

/* Writes the excerpts, stems * excerpt samples, at the start of `mix`. */
void sd_excerpts_recall(const sd_excerpts *excerpts, sd_pool *pool, sd_signal *mix);

/* Takes a new excerpt of each source that is clearly present in `images`, times `gain`. */
void sd_excerpts_update(sd_excerpts *excerpts, sd_pool *pool, const sd_signal *images, float gain);

/* Finds an order of `images` in which stem k is the one with the largest share of microphone k, one
 * to one, and any further stems follow by loudness. Unless `excerpts` is nullptr they begin with
 * its excerpts, and a source that it knows keeps its stem. */
void sd_order_stems(sd_pool *pool, const sd_excerpts *excerpts, const sd_signal *images, int stems,
                    int *image_of_stem);

#endif
