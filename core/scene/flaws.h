/* Finds what would mislead a method that learns from the recording. */
#ifndef SD_FLAWS_H
#define SD_FLAWS_H

#include "core/dsp/signal.h"

/* Flaws are marked in moments of this many milliseconds. */
enum { SD_MOMENT_MS = 32 };

static inline size_t sd_moment_length(int rate)
{
    return (size_t)rate * SD_MOMENT_MS / 1000;
}

/* Finds the next run of digital silence from *start on. False if there is none. */
bool sd_next_silence(const float *samples, size_t length, int rate, size_t *start, size_t *end);

/* Silences every row of `made` wherever `heard`, which is as long, is digitally silent. */
void sd_keep_silence(const float *heard, int rate, const sd_signal *made);

/* Takes out DC offsets and clicks, in place. Digital silence stays silent. */
void sd_repair(sd_pool *pool, const sd_signal *signal, int rate);

/* How many are not steady. A steady one keeps its level, as hiss, a line-up tone or silence does.
 */
int sd_lively_channels(const sd_signal *signal, int rate);

/* These set moments[i] where the i-th moment has the flaw, and leave the others. */

/* Some microphones are muted, gated or not running. One that is on for under a second is not
 * marked, but makes this return false. */
bool sd_mark_mutes(const sd_signal *signal, int rate, bool *moments);
/* Every channel is digitally silent for a quarter of a second or more. */
void sd_mark_silence(const sd_signal *signal, int rate, bool *moments);

typedef enum {
    SD_STEADY_AND_FAINT, /* among instruments, a loud one may be a held chord */
    SD_STEADY,
    SD_STEADY_BUT_ONE, /* what sounds on that track, such as a jingle, leaks into no other */
} sd_steady_rule;

/* For several seconds, the channels are as `rule` says. */
void sd_mark_steady(const sd_signal *signal, int rate, sd_steady_rule rule, bool *moments);

#endif
