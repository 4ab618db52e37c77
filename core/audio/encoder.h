/* Turns one finished float WAV file into another format, in steps short enough that the caller
 * can report progress and cancel. */
#ifndef SD_ENCODER_H
#define SD_ENCODER_H

#include "core/audio/codec_process.h"
#include "core/audio/decoder.h"
#include "core/audio/format.h"

/* Samples in the buffer that each step borrows. */
enum { SD_ENCODER_BUFFER = 1 << 17 };

typedef struct {
    /* Set by the caller, who keeps the descriptors; the rest starts as zero. */
    const sd_format *format;
    sd_wav_format audio;
    const stemd_tags *tags; /* may be nullptr */
    uint64_t frames;
    int source; /* its samples end the file */
    int target;
    double gain;

    double fraction;
    bool done;
    float decoded_peak; /* of a lossy file, once done */

    enum { SD_ENCODER_NEW, SD_ENCODER_PACKING, SD_ENCODER_RUNNING, SD_ENCODER_CHECKING } stage;
    sd_file source_file;
    uint64_t packed_frames;
    sd_codec_process process;
    sd_decoder check;
} sd_encoder;

/* Returns at once while the stage is SD_ENCODER_RUNNING; sd_codec_poll waits for that. */
stemd_status sd_encoder_step(sd_encoder *encoder, float *buffer, stemd_error *error);

/* Stops any work and zeroes the encoder. */
void sd_encoder_reset(sd_encoder *encoder);

/* The error for a failed write, from errno. */
stemd_status sd_write_failed(stemd_error *error);

#endif
