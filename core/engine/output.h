/* Turns overlapping blocks of stems into the one stream of each that the writer gets. */
#ifndef SD_OUTPUT_H
#define SD_OUTPUT_H

#include "core/base/context.h"
#include "core/dsp/signal.h"

typedef struct {
    stemd_writer *writer;
    const stemd_layout *layout;
    size_t overlap;
    sd_signal tails[STEMD_MAX_STEMS]; /* the previous block's last `overlap` samples */
    bool has_tails;
} sd_output;

/* Begins the writer, which adds the files' names to `layout`. */
stemd_status sd_output_begin(sd_output *output, const sd_context *context, stemd_writer *writer,
                             stemd_layout *layout, size_t overlap, sd_arena *arena);

/* Cross-fades from the previous block and writes, keeping back the overlap unless `last`. */
stemd_status sd_output_write(sd_output *output, const sd_context *context, sd_signal *stems,
                             bool last);

#endif
