/* Puts separate recorders on one clock. A reader in front of the real one brings each channel into
 * line, and a writer behind gives each its own timing back. */
#ifndef SD_ALIGNER_H
#define SD_ALIGNER_H

#include "core/dsp/delay_line.h"
#include "core/engine/recorders.h"

typedef struct {
    stemd_reader reader, *real_reader;
    stemd_writer writer, *real_writer;
    const stemd_layout *layout;
    sd_clock clocks[STEMD_MAX_CHANNELS];
    /* Each channel as it was read and as it was passed on; each stem's channels as written. */
    sd_delay_line original[STEMD_MAX_CHANNELS], aligned[STEMD_MAX_CHANNELS];
    sd_delay_line stems[STEMD_MAX_STEMS][STEMD_MAX_CHANNELS];
    int64_t frames; /* of the real reader, so far */
    bool at_end;
    bool only_looking; /* what is read now will be read again, so none of it need be kept */
    int64_t passed_on, restored[STEMD_MAX_STEMS];
    sd_signal run;
    float *spare;
} sd_aligner;

/* Reads the first `length` samples to compare the recorders, then replaces *reader, and if they
 * differ *writer, with ones that belong to `self`. That starts zeroed, and must be freed even on
 * failure. The new reader may run longer than the real one. */
stemd_status sd_aligner_start(sd_aligner *self, const sd_context *context, size_t length,
                              stemd_reader **reader, stemd_writer **writer, sd_arena *arena);
void sd_aligner_free(sd_aligner *self);

#endif
