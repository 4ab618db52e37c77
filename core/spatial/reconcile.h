/* Makes estimated images agree with the recording. What they miss goes to whichever is loud at that
 * point, and steady noise that demixing amplified, which cancels between them, is taken out. */
#ifndef SD_RECONCILE_H
#define SD_RECONCILE_H

#include "core/job/job.h"

/* Afterwards images[0..count) add up to `mix`. `window` is that of a short STFT. */
stemd_status sd_reconcile(sd_job *job, const sd_signal *mix, sd_signal *images, int count,
                          size_t window);

#endif
