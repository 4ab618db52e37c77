#include "server/commands/arguments.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "server/commands/commands.h"
#include "server/commands/terminal.h"

enum { NAME_SIZE = 64, HELP_INDENT = 28, HELP_WIDTH = 100 };

void arguments_fail(const command_line *line, const char *format, ...)
{
    va_list values;
    va_start(values, format);
    char *message = g_strdup_vprintf(format, values);
    va_end(values);
    terminal_say(stderr, "stemd: %s", message);
    fprintf(stderr, "Usage: %s\nAdd --help to list the options.\n", line->usage);
    g_free(message);
    exit(EXIT_USAGE);
}

static void print_entry(const char *label, const char *help)
{
    int column = printf("  %-*s", HELP_INDENT - 3, label);
    for (const char *word = help; *word; word += strspn(word, " ")) {
        int length = (int)strcspn(word, " ");
        if (column + 1 + length > HELP_WIDTH)
            column = printf("\n%*s", HELP_INDENT - 1, "") - 1;
        column += printf(" %.*s", length, word);
        word += length;
    }
    putchar('\n');
}

static void print_flag(const flag *entry)
{
    g_autoptr(GString) label = g_string_new(nullptr);
    g_autoptr(GString) help = g_string_new(entry->help);
    if (entry->letter)
        g_string_append_printf(label, "-%c, ", entry->letter);
    g_string_append_printf(label, "--%s %s", entry->name, entry->on ? "" : entry->value_name);
    if (entry->text && *entry->text)
        g_string_append_printf(help, " (default: %s)", *entry->text);
    else if (entry->integer && *entry->integer > 0)
        g_string_append_printf(help, " (default: %d)", *entry->integer);
    else if (entry->number && *entry->number > 0)
        g_string_append_printf(help, " (default: %g)", *entry->number);
    print_entry(label->str, help->str);
}

static void print_option(const stemd_option_info *info)
{
    static const char *const value_names[] = {
        [STEMD_TYPE_INTEGER] = "N",   [STEMD_TYPE_NUMBER] = "X",  [STEMD_TYPE_BOOLEAN] = "[BOOL]",
        [STEMD_TYPE_CHOICE] = "NAME", [STEMD_TYPE_TEXT] = "TEXT",
    };
    g_autofree char *label = g_strdup_printf("--%s %s", info->name, value_names[info->type]);
    g_autoptr(GString) help = g_string_new(info->help);
    if (info->choices)
        g_string_append_printf(help, " [%s]", info->choices);
    if (info->default_text)
        g_string_append_printf(help, " (default: %s)", info->default_text);
    if (info->methods)
        g_string_append_printf(help, " (for %s)", info->methods);
    print_entry(g_strdelimit(label, "_", '-'), help->str);
}

static void print_help(const command_line *line)
{
    printf("Usage: %s\n\n%s\n\nOptions:\n", line->usage, line->summary);
    for (const flag *entry = line->flags; entry->name; entry++)
        print_flag(entry);
    if (!line->options)
        return;
    puts("\nSeparation options:");
    for (int option = 0; option < STEMD_OPTION_COUNT; option++)
        print_option(stemd_option_describe(option));
    puts("\nMethods:");
    for (size_t i = 0; stemd_method_describe(i); i++)
        print_entry(stemd_method_describe(i)->name, stemd_method_describe(i)->summary);
}

void argument_list_append(argument_list *list, const char *value)
{
    list->items = g_renew(const char *, list->items, list->count + 1);
    list->items[list->count++] = value;
}

void argument_list_clear(argument_list *list)
{
    g_free((void *)list->items);
}

static double parse_number(const command_line *line, const flag *entry, const char *value)
{
    char *end;
    double number = strtod(value, &end);
    if (end == value || *end || !(number >= entry->min && number <= entry->max) ||
        (entry->integer && number != floor(number)))
        arguments_fail(line, "--%s takes %s from %.10g to %.10g, not '%s'", entry->name,
                       entry->integer ? "a whole number" : "a number", entry->min, entry->max,
                       value);
    return number;
}

static bool parse_switch(const command_line *line, const flag *entry, const char *value)
{
    static const char *const words[] = {"false", "true", "0", "1", "no", "yes", "off", "on"};
    for (size_t i = 0; i < G_N_ELEMENTS(words); i++)
        if (strcasecmp(value, words[i]) == 0)
            return i % 2;
    arguments_fail(line, "--%s takes true or false, not '%s'", entry->name, value);
}

static void set_flag(const command_line *line, const flag *entry, const char *value)
{
    if (entry->text)
        *entry->text = value;
    else if (entry->integer)
        *entry->integer = (int)parse_number(line, entry, value);
    else if (entry->number)
        *entry->number = parse_number(line, entry, value);
    else if (entry->on)
        *entry->on = parse_switch(line, entry, value);
    else
        argument_list_append(entry->list, value);
}

static void read_environment(const command_line *line)
{
    for (const flag *entry = line->flags; entry->name; entry++) {
        g_autofree char *upper = g_ascii_strup(entry->name, -1);
        g_autofree char *name = g_strconcat("STEMD_", g_strdelimit(upper, "-", '_'), nullptr);
        const char *value = getenv(name);
        if (value && *value)
            set_flag(line, entry, value);
    }
}

static const flag *find_flag(const command_line *line, const char *name)
{
    for (const flag *entry = line->flags; entry->name; entry++)
        if (strcmp(name, entry->name) == 0 || (name[0] && name[0] == entry->letter && !name[1]))
            return entry;
    return nullptr;
}

static bool is_boolean_option(const char *name)
{
    char wanted[NAME_SIZE];
    g_strlcpy(wanted, name, sizeof wanted);
    g_strdelimit(wanted, "-", '_');
    for (int option = 0; option < STEMD_OPTION_COUNT; option++)
        if (strcmp(stemd_option_describe(option)->name, wanted) == 0)
            return stemd_option_describe(option)->type == STEMD_TYPE_BOOLEAN;
    return false;
}

static void set_option(const command_line *line, const char *name, const char *value)
{
    stemd_error error;
    if (stemd_options_set(line->options, name, value, &error) != STEMD_OK)
        arguments_fail(line, "%s", error.message);
}

/* --stereo, --stereo false and --no-stereo. Returns whether `next` was the value. */
static bool set_boolean_option(const command_line *line, const char *name, const char *next)
{
    stemd_error not_a_value;
    if (next && stemd_options_set(line->options, name, next, &not_a_value) == STEMD_OK)
        return true;
    set_option(line, name, "true");
    return false;
}

/* Returns whether `next` was taken as the flag's value. */
static bool parse_flag(const command_line *line, const char *argument, const char *next)
{
    const char *start = argument + strspn(argument, "-");
    const char *equals = strchr(start, '=');
    char name[NAME_SIZE];
    snprintf(name, sizeof name, "%.*s", (int)strcspn(start, "="), start);
    g_strdelimit(name, "_", '-');
    const flag *entry = find_flag(line, name);
    if (!entry && !line->options)
        arguments_fail(line, "unknown option '--%s'", name);
    if (entry && entry->on && !equals) {
        *entry->on = true;
        return false;
    }
    if (!entry && !equals && is_boolean_option(name))
        return set_boolean_option(line, name, next);
    if (!entry && !equals && g_str_has_prefix(name, "no-") && is_boolean_option(name + 3)) {
        set_option(line, name + 3, "false");
        return false;
    }
    const char *value = equals ? equals + 1 : next;
    if (!entry)
        set_option(line, name, value ? value : "");
    if (!value)
        arguments_fail(line, "%s needs a value", argument);
    if (entry)
        set_flag(line, entry, value);
    return !equals;
}

void arguments_parse(const command_line *line, int argc, char **argv, argument_list *operands)
{
    for (int i = 1; i < argc && strcmp(argv[i], "--") != 0; i++)
        if (strcmp(argv[i], "--help") == 0 || strcmp(argv[i], "-h") == 0) {
            print_help(line);
            exit(EXIT_SUCCESS);
        }
    if (line->from_environment)
        read_environment(line);
    bool flags_ended = false;
    for (int i = 1; i < argc; i++) {
        if (!flags_ended && strcmp(argv[i], "--") == 0)
            flags_ended = true;
        else if (!flags_ended && argv[i][0] == '-' && argv[i][1])
            i += parse_flag(line, argv[i], argv[i + 1]);
        else if (operands)
            argument_list_append(operands, argv[i]);
        else
            arguments_fail(line, "unexpected argument '%s'", argv[i]);
    }
}
