/* Who spoke when, from the levels of stems that hold one talker each. Overlaps need no care of
 * their own: each talker is judged apart. */
#ifndef SD_TURNS_H
#define SD_TURNS_H

#include "core/engine/separator.h"

/* Zero-initialise, and free `levels`. */
typedef struct {
    struct sd_level *levels; /* for each moment of the recording, and each stem */
    size_t moments;
} sd_turn_log;

/* `stems` are the block's, as outcome->layout has them but with all their channels. */
stemd_status sd_turn_log_add(sd_turn_log *log, const sd_outcome *outcome, const sd_block *block,
                             const sd_signal *stems, stemd_error *error);

/* Fills `turns`, whose items the caller frees even on failure. */
stemd_status sd_find_turns(const sd_turn_log *log, const sd_outcome *outcome, stemd_turns *turns,
                           stemd_error *error);

#endif
