/* Demixing costs the cube of its channels, so more than STEMD_MAX_MICROPHONES tracks go in groups
 * of that many at most. Groups overlap: each track is cleaned by one that also holds the tracks
 * that it has most in common with. */
#ifndef SD_GROUPS_H
#define SD_GROUPS_H

#include "core/scene/affinity.h"
#include "core/scene/tracks.h"

/* Sets of tracks, a bit for each. */
typedef struct {
    uint32_t members, owned; /* the group gives the stems of the second; the others only help */
} sd_group;

typedef struct {
    int count;
    sd_group groups[STEMD_MAX_CHANNELS];
    sd_role roles[STEMD_MAX_CHANNELS]; /* of the tracks that no group owns */
} sd_grouping;

/* The options that each group gets. Fails if `asked` wants what groups cannot give. */
stemd_status sd_options_for_groups(const stemd_options *asked, int channels, stemd_options *options,
                                   stemd_error *error);

/* Fails if the channels are no set of close microphones. */
stemd_status sd_plan_groups(const sd_affinity *affinity, sd_grouping *grouping, stemd_error *error);

#endif
