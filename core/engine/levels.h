/* A writer in front of the caller's, which measures each stem as it finally is. */
#ifndef SD_LEVELS_H
#define SD_LEVELS_H

#include "core/base/base.h"

typedef struct {
    stemd_writer writer, *real_writer;
    stemd_layout *layout;
    double energies[STEMD_MAX_STEMS];
} sd_level_meter;

/* Returns the writer to use, which counts the layout's `frames` as it goes. */
stemd_writer *sd_level_meter_start(sd_level_meter *meter, stemd_writer *real_writer);

/* Sets each stem's level_db, after the real writer's `gain`; -200 for silence. */
void sd_level_meter_finish(const sd_level_meter *meter, double gain);

#endif
