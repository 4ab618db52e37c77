/* Turns overlapping blocks of source images into the stems that the writer gets. */
#ifndef SD_OUTPUT_H
#define SD_OUTPUT_H

#include "core/engine/job.h"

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

/* Undoes `scale`, then makes the images add up to `mix`: what is missing becomes the residual,
 * images[job->stem_count], if the job leaves a rest, and otherwise is shared out. */
stemd_status sd_output_complete(const sd_job *job, const sd_signal *mix, double scale,
                                sd_signal *images);

/* Cross-fades from the previous block and writes, keeping back the overlap unless `last`. */
stemd_status sd_output_write(sd_output *output, sd_signal *images, bool last, stemd_error *error);

#endif
