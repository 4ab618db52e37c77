#include "core/engine/input.h"

#include <string.h>

enum { READ_SECONDS = 5 };

static stemd_status read_more(sd_input_buffer *input)
{
    const sd_context *context = input->context;
    stemd_reader *reader = input->reader;
    sd_signal *held = &input->held;
    while (!input->at_end && held->length < input->longest) {
        size_t got,
            wanted = SD_MIN(input->longest - held->length, (size_t)READ_SECONDS * reader->rate);
        sd_signal space = sd_signal_part(held, held->length, wanted);
        SD_TRY(sd_begin_stage(context, "decode", 0));
        SD_TRY(reader->read(reader->state, space.channel, wanted, &got, sd_warnings(context),
                            context->error));
        held->length += got;
        input->at_end = got < wanted;
    }
    return STEMD_OK;
}

stemd_status sd_input_fill(sd_input_buffer *input)
{
    SD_TRY(read_more(input));
    return input->held.length
               ? STEMD_OK
               : stemd_fail(input->context->error, STEMD_ERR_INPUT, "the recording holds no audio");
}

void sd_input_drop(sd_input_buffer *input, size_t count)
{
    sd_signal *held = &input->held;
    held->length -= count;
    for (int c = 0; c < held->channels; c++)
        memmove(held->channel[c], held->channel[c] + count, held->length * sizeof(float));
}

stemd_status sd_input_read_through(sd_input_buffer *input, size_t piece, sd_hearer *hear,
                                   void *state)
{
    SD_TRY(sd_input_fill(input));
    bool holds_all = input->at_end;
    for (;;) {
        sd_signal part = input->held;
        part.length -= input->at_end ? 0 : part.length % piece;
        SD_TRY(sd_begin_stage(input->context, "scene", 0));
        SD_TRY(hear(state, &part));
        if (input->at_end)
            break;
        sd_input_drop(input, part.length);
        SD_TRY(read_more(input));
    }
    if (holds_all && !input->must_reread)
        return STEMD_OK;
    input->held.length = input->at_end = 0;
    return input->reader->rewind(input->reader->state, input->context->error);
}
