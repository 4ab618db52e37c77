/* Cancels what a group's tracks still hold of sources in other groups. Those are too many to take
 * all, so each block takes the loudest, whose cleaned tracks are the canceller's references. */
#ifndef SD_FAR_BLEED_H
#define SD_FAR_BLEED_H

#include "core/spatial/canceller.h"

typedef struct {
    sd_canceller_settings canceller; /* its window and bands */
    int rate;
    const double *peaks; /* the power that each track reaches */
    /* A bit for each track: those to clean, and those that may leak into them. */
    uint32_t targets, sources;
} sd_far_bleed;

/* Changes the targets among `tracks`. */
stemd_status sd_cancel_far_bleed(const sd_context *context, const sd_far_bleed *settings,
                                 const sd_signal *tracks);

#endif
