/* One command-line parser for every subcommand; train.c is a short example. */
#ifndef ARGUMENTS_H
#define ARGUMENTS_H

#include <glib.h>

#include "stemd.h"

typedef struct {
    const char **items; /* point into argv */
    size_t count;
} argument_list;

void argument_list_append(argument_list *list, const char *value);
void argument_list_clear(argument_list *list);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(argument_list, argument_list_clear)

/* Set exactly one target. What it holds beforehand is the default, which --help shows. */
typedef struct {
    const char *name;       /* without the dashes */
    const char *value_name; /* nullptr for a switch */
    const char *help;
    const char **text;
    int *integer;
    double *number;
    bool *on;
    argument_list *list; /* a flag that may be repeated */
    double min, max;     /* integers and numbers */
    char letter;
} flag;

typedef struct {
    const char *usage;
    const char *summary;
    const flag *flags;      /* ends with {} */
    stemd_options *options; /* if set, core's separation options are flags too */
    bool from_environment;  /* STEMD_DATA_DIR stands in for --data-dir, and so on */
} command_line;

/* Flags and operands may come in any order; `operands` is nullptr if the command takes none.
 * Exits the process after --help or a usage error. */
void arguments_parse(const command_line *line, int argc, char **argv, argument_list *operands);

/* Prints the message and the usage line, and exits with EXIT_USAGE. */
[[noreturn, gnu::format(printf, 2, 3)]] void arguments_fail(const command_line *line,
                                                            const char *format, ...);

#endif
