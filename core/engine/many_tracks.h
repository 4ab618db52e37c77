/* Cleans more tracks than one separator can take, with one for each group; see core/plan/groups.h.
 */
#ifndef SD_MANY_TRACKS_H
#define SD_MANY_TRACKS_H

#include "core/engine/separator.h"
#include "core/plan/groups.h"

typedef struct {
    const sd_context *context;
    sd_request request; /* as the groups get it */
    uint32_t bypassed;
    sd_affinity affinity;
    sd_grouping grouping;
    sd_separator separators[STEMD_MAX_CHANNELS];
} sd_many_tracks;

/* `self` starts zeroed, and must be freed even on failure. `format` has the scene's first members,
 * and `request` has options from sd_options_for_groups. */
stemd_status sd_many_tracks_prepare(sd_many_tracks *self, const sd_request *request,
                                    const sd_scene *format, sd_input_buffer *input);
void sd_many_tracks_free(sd_many_tracks *self);

/* As sd_separator_describe. */
sd_outcome sd_many_tracks_describe(const sd_many_tracks *self, int rate, stemd_result *result);

/* Gives every track's stem, in block->arena. The block is `share` of the job. */
stemd_status sd_many_tracks_run(sd_many_tracks *self, sd_block *block, double share,
                                sd_signal *stems);

#endif
