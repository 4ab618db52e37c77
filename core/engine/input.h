/* The part of the recording that has been read and is not yet finished with. */
#ifndef SD_ENGINE_INPUT_H
#define SD_ENGINE_INPUT_H

#include "core/base/context.h"
#include "core/dsp/signal.h"

typedef struct {
    stemd_reader *reader;
    const sd_context *context;
    sd_signal held; /* up to `longest` samples */
    size_t longest;
    size_t block; /* well under that, so that the last block is never a scrap */
    bool at_end;
    bool must_reread; /* even a recording that is held whole; see sd_aligner_start */
} sd_input_buffer;

/* Fails if there is no audio at all. */
stemd_status sd_input_fill(sd_input_buffer *input);
void sd_input_drop(sd_input_buffer *input, size_t count);

static inline size_t sd_input_block(const sd_input_buffer *input)
{
    return input->at_end ? input->held.length : input->block;
}

/* Gives `hear` the whole recording, in multiples of `piece` samples but for the last, and goes back
 * to its start. */
typedef stemd_status sd_hearer(void *state, const sd_signal *part);
stemd_status sd_input_read_through(sd_input_buffer *input, size_t piece, sd_hearer *hear,
                                   void *state);

#endif
