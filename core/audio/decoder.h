/* One audio file as a stream of interleaved floats, exactly as stored: reader.c does the checks. */
#ifndef SD_DECODER_H
#define SD_DECODER_H

#include "core/base/base.h"

typedef struct sd_decoder sd_decoder;

struct sd_decoder {
    char name[256]; /* for messages */
    int rate;
    int channels;
    uint32_t channel_mask;
    int64_t expected_frames; /* 0 when unknown */
    void *state;
    /* *got is less than `frames` only at the end, after which there must be no further call. */
    stemd_status (*read)(sd_decoder *decoder, float *samples, size_t frames, size_t *got,
                         stemd_warnings *warnings, stemd_error *error);
    void (*close)(sd_decoder *decoder);
};

/* Close `decoder` afterwards, even on failure. */
stemd_status sd_decoder_open(sd_decoder *decoder, const stemd_input *input, stemd_error *error);
void sd_decoder_close(sd_decoder *decoder);

#endif
