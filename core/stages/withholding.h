/* Keeps a block's flaws from the stages that learn. DC, clicks, hum, interludes and steady spans
 * are taken out, and come back unseparated. Mutes are only withheld: the filters that the rest
 * teaches are applied to them afterwards. */
#ifndef SD_WITHHOLDING_H
#define SD_WITHHOLDING_H

#include "core/stages/stages.h"

/* Shortens work->whole by what it takes out, and sets work->skipped if it does. Silence would not
 * do in its place: to a likelihood that ignores scale, silence is white noise at every microphone.
 */
stemd_status sd_withhold_flaws(sd_workspace *work);

/* Gives work->whole and its `images` their full length again, with what was withheld. */
stemd_status sd_restore_withheld(sd_workspace *work, sd_signal *images);

#endif
