/* Turns overlapping blocks of source images into the stems that the writer gets. */
#ifndef SD_OUTPUT_H
#define SD_OUTPUT_H

#include "core/job/job.h"

typedef struct {
    stemd_writer *writer;
    const stemd_layout *layout;
    size_t overlap;
    sd_signal tails[STEMD_MAX_STEMS]; /* the previous block's last `overlap` samples */
    bool has_tails;
} sd_output;

/* Fills in job->result->layout from the method's stems, and begins the writer. */
stemd_status sd_output_begin(sd_output *output, sd_job *job, stemd_writer *writer,
                             uint32_t channel_mask, size_t overlap);

/* Writes silence to every stem. Only before the first block. */
stemd_status sd_output_silence(sd_output *output, sd_job *job, int64_t length);

/* Whether stem k is the source that microphone k was put there for, demixed from the others. The
 * papers assume no such thing. */
static inline bool sd_stems_own_microphones(const sd_job *job)
{
    bool close = job->one_file_per_channel || sd_has_close_microphones(&job->survey);
    return close && !job->paper && job->learns_room && job->unnamed &&
           job->stem_count == job->channels && !job->leaves_a_rest;
}

/* Undoes `scale`, then makes the images add up to `mix`: what is missing becomes the residual,
 * images[job->stem_count], if the job leaves a rest, or goes to the stem that owns that microphone,
 * or is shared out. */
stemd_status sd_output_complete(const sd_job *job, const sd_signal *mix, double scale,
                                sd_signal *images);

/* Cross-fades from the previous block and writes, keeping back the overlap unless `last`. */
stemd_status sd_output_write(sd_output *output, sd_signal *images, bool last, const sd_job *job);

#endif
