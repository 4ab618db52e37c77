/* What idlma and duong share: a spatial model that iterates between refreshes of the network. */
#ifndef SD_GUIDED_H
#define SD_GUIDED_H

#include "core/methods/demixing.h"
#include "core/source/guide.h"

/* The first member of such a method's state. */
typedef struct {
    sd_room room;
    sd_guide guide;
    int refresh_every;
    int reference; /* the microphone at which the network hears the mixture */
} sd_guided;

/* `outputs` is as for sd_guide_start. */
stemd_status sd_guided_start(sd_job *job, const sd_block *first, sd_room_method method, int outputs,
                             int best_refresh_every, double default_floor, void **state);
void sd_guided_stop(void *state);

/* The first refresh, when there is only the mixture to listen to. */
stemd_status sd_guided_hear_mixture(sd_demixing *run, sd_variances *variances, double share);

#endif
