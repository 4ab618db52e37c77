/* What a command that runs in the foreground needs: a progress bar, Ctrl-C, and error reports. */
#ifndef TERMINAL_H
#define TERMINAL_H

#include <stdio.h>

#include "stemd.h"

/* These print one line, in which a file's name or tags cannot steer the terminal. The second column
 * follows a tab, and may be nullptr. */
[[gnu::format(printf, 2, 3)]] void terminal_say(FILE *stream, const char *format, ...);
void terminal_say_columns(FILE *stream, const char *first, const char *second);
/* Another process draws a progress bar, which those must clear first. */
void terminal_share_line();

/* Zero-initialise. Draws on stderr, and only when that is a terminal. */
typedef struct {
    double started, last_drawn;
    bool visible;
} progress_bar;

/* Cheap enough to call often. `context` is a progress_bar, so that this fits stemd_runtime. */
void progress_bar_draw(void *context, const char *label, double fraction);
/* Wipes the bar so that other output can follow; the next draw brings it back. */
void progress_bar_clear(progress_bar *bar);

/* From here on SIGINT, SIGTERM, SIGHUP and SIGUSR1 only make terminal_interrupted true. The same
 * signal a second time ends the process at once. */
void terminal_catch_interrupts();
/* Ignores `context`; fits the is_cancelled callbacks. */
bool terminal_interrupted(void *context);

/* Prints the error and returns the exit status for it. After an interrupt it ends the process by
 * that signal instead, so that a calling shell loop stops too. */
int terminal_fail(const stemd_error *error);

#endif
