/* Back-projection without W: the filters from separated sources to each microphone that best
 * rebuild the recording, by least squares. Unlike inverting W it cannot amplify errors. */
#ifndef SD_REFIT_H
#define SD_REFIT_H

#include "core/job/job.h"

/* Fills images[0..sources) from the first `sources` channels of `outputs`, which is shaped like
 * `mix`. `window` bounds the filters' length. */
stemd_status sd_refit_images(sd_job *job, const sd_signal *mix, const sd_signal *outputs,
                             int sources, size_t window, sd_signal *images);

#endif
