#ifndef SD_COMPLETION_H
#define SD_COMPLETION_H

#include "core/plan/plan.h"

/* Divides each channel of the images by its entry in `scales`, unless that is nullptr, then makes
 * them add up to `mix` as plan->rest says. Fails if a sample is not finite. */
stemd_status sd_complete_images(const sd_context *context, const sd_plan *plan,
                                const sd_signal *mix, const float *scales, sd_signal *images);

#endif
