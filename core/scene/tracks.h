/* Which channels are a microphone for a source of their own, and how those sources leak.
 *
 * A room microphone, an overhead, a second microphone on one source and a guest who never speaks
 * all lack one: at its loudest, such a channel holds what another has more of. A quick demixing of
 * the recording's digest shows it. Nothing here depends on the channels' gains. */
#ifndef SD_TRACKS_H
#define SD_TRACKS_H

#include "core/base/context.h"
#include "core/dsp/signal.h"

typedef enum {
    SD_ROLE_DEAD,
    SD_ROLE_MIX,        /* it has no source of its own */
    SD_ROLE_UNRELATED,  /* it shares no sound with the others */
    SD_ROLE_CLEAN,      /* its source leaks into others, but none into it */
    SD_ROLE_MICROPHONE, /* it has a source, and bleed */
} sd_role;

typedef struct {
    sd_role roles[STEMD_MAX_MICROPHONES];
    bool close; /* they are close microphones, and not an array */
    /* The rest is only for the last two roles. With these gains, bleed is about as strong both
     * ways. */
    float gains[STEMD_MAX_MICROPHONES];
    double bleed[STEMD_MAX_MICROPHONES]
                [STEMD_MAX_MICROPHONES]; /* energy [in][from], in the former's units */
} sd_tracks;

/* Overwrites the digest. */
stemd_status sd_tracks_measure(const sd_context *context, const sd_signal *digest, int rate,
                               sd_tracks *tracks);

#endif
