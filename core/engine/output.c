#include "core/engine/output.h"

#include <string.h>

stemd_status sd_output_begin(sd_output *output, const sd_context *context, stemd_writer *writer,
                             stemd_layout *layout, size_t overlap, sd_arena *arena)
{
    *output = (sd_output){.writer = writer, .layout = layout, .overlap = overlap};
    for (int k = 0; k < layout->count; k++)
        output->tails[k] = sd_signal_alloc(arena, layout->stems[k].channels, overlap);
    return arena->failed ? sd_out_of_memory(context->error)
                         : writer->begin(writer->state, layout, context->error);
}

/* A straight line, as between Demucs' segments. */
static void cross_fade(const float *from, float *to, size_t length)
{
    for (size_t t = 0; t < length; t++)
        to[t] = from[t] + (float)(t + 1) / (float)(length + 1) * (to[t] - from[t]);
}

typedef struct {
    sd_output *output;
    const sd_signal *stems;
    bool last;
    stemd_error errors[STEMD_MAX_STEMS];
} writing;

static void write_stem(void *context, size_t k, int)
{
    writing *run = context;
    sd_output *output = run->output;
    sd_signal stem = run->stems[k];
    size_t ready = stem.length - (run->last ? 0 : output->overlap);
    for (int c = 0; c < stem.channels; c++) {
        float *tail = output->tails[k].channel[c];
        if (output->has_tails)
            cross_fade(tail, stem.channel[c], output->overlap);
        memcpy(tail, stem.channel[c] + ready, (stem.length - ready) * sizeof *tail);
    }
    run->errors[k].status = output->writer->write(
        output->writer->state, (int)k, (const float *const *)stem.channel, ready, &run->errors[k]);
}

stemd_status sd_output_write(sd_output *output, const sd_context *context, sd_signal *stems,
                             bool last)
{
    writing run = {.output = output, .stems = stems, .last = last};
    sd_pool_run(output->writer->concurrent ? context->pool : nullptr, output->layout->count,
                write_stem, &run);
    output->has_tails = true;
    for (int k = 0; k < output->layout->count; k++)
        if (run.errors[k].status)
            return (*context->error = run.errors[k]).status;
    return STEMD_OK;
}
