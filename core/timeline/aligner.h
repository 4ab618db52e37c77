/* Puts separate recorders on one clock and rate. A reader in front of the files brings each into
 * line, and a writer behind gives each stem its file's own rate, length and timing back. */
#ifndef SD_ALIGNER_H
#define SD_ALIGNER_H

#include "core/dsp/resampler.h"
#include "core/timeline/recorders.h"
#include "core/timeline/stereo.h"

typedef struct {
    stemd_reader file;
    sd_spool copy;  /* of a channel whose reader has no `files` */
    int64_t frames; /* read so far */
    bool ended;
    bool interpolated; /* its clock or rate is not the common one */
    sd_resampler to_common;
    /* As it was read; at the common rate; and on the common clock too. */
    sd_delay_line original, converted, aligned;
    sd_stereo_track stereo; /* in use if it has an `stft` */
} sd_recorder;

/* One channel of one stem, on its way back. */
typedef struct {
    int recorder;
    bool is_bleed; /* it carries what the stem lacks of the recorder's file */
    sd_delay_line common, own;
    int64_t converted; /* samples on the recorder's clock that went to `to_own` */
    sd_resampler to_own;
} sd_lane;

typedef struct {
    bool compares;     /* if not, the files are taken to be in step */
    bool keeps_stereo; /* a stereo file's track has both its sides */
} sd_alignment;

typedef struct {
    sd_alignment settings;
    stemd_reader reader;
    stemd_writer writer, *real_writer;
    stemd_layout *layout;
    sd_recorder recorders[STEMD_MAX_CHANNELS];
    sd_clock *clocks;
    sd_lane lanes[STEMD_MAX_STEMS][STEMD_MAX_MICROPHONES];
    int lane_counts[STEMD_MAX_STEMS];
    int64_t passed_on, written[STEMD_MAX_STEMS];
    float *runs[STEMD_MAX_CHANNELS], *spare;
} sd_aligner;

/* Replaces *reader and *writer with ones that belong to `self`, which starts zeroed and must be
 * freed even on failure. Whatever is read before the writer begins must be read again after a
 * rewind.
 */
stemd_status sd_aligner_start(sd_aligner *self, const sd_context *context, sd_alignment settings,
                              stemd_reader **reader, stemd_writer **writer, sd_arena *arena);
/* After the last write: writes the rest of every stem, and gives the longest file's length at the
 * common rate. */
stemd_status sd_aligner_flush(sd_aligner *self, int64_t *frames, stemd_error *error);
void sd_aligner_free(sd_aligner *self);

#endif
