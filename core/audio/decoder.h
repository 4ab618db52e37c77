/* One audio file as a stream of interleaved floats, exactly as stored: input.c does the checks. */
#ifndef SD_DECODER_H
#define SD_DECODER_H

#include "core/audio/bytes.h"
#include "core/audio/codec_protocol.h"

typedef struct sd_decoder sd_decoder;

struct sd_decoder {
    /* Set by the caller, and kept alive by it. */
    sd_file file;
    const char *name; /* for messages */
    double max_seconds;
    int track; /* from 1; 0 for the default, which then replaces it */

    int tracks;
    int rate;
    int channels;
    uint32_t channel_mask;
    int64_t expected_frames; /* 0 when unknown */
    bool is_estimate;        /* expected_frames may be far off */
    int64_t position;        /* frames read so far */
    bool ended;

    uint32_t faults; /* SD_CUT_SHORT and the like; complete once it has ended */
    stemd_tags tags;

    void *state;
    stemd_status (*read)(sd_decoder *decoder, float *samples, size_t frames, size_t *got,
                         stemd_error *error);
    stemd_status (*rewind)(sd_decoder *decoder, stemd_error *error);
    void (*close)(void *state);
};

/* Chooses a decoder by the file's content. Close it afterwards, even on failure. */
stemd_status sd_decoder_open(sd_decoder *decoder, stemd_error *error);

/* *got is less than `frames` only at the end. */
stemd_status sd_decoder_read(sd_decoder *decoder, float *samples, size_t frames, size_t *got,
                             stemd_error *error);

stemd_status sd_decoder_rewind(sd_decoder *decoder, stemd_error *error);

/* Safe on a decoder that was never opened. */
void sd_decoder_close(sd_decoder *decoder);

/* The decoders. The first leaves `read` unset for a file that it passes on to the second. */
stemd_status sd_decode_wav(sd_decoder *decoder, uint64_t start, stemd_error *error);
stemd_status sd_decode_codec(sd_decoder *decoder, stemd_error *error);

#endif
