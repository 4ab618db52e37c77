#include "server/commands/terminal.h"

#include <glib.h>
#include <math.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "server/commands/commands.h"
#include "server/support/system.h"

#define REDRAW_SECONDS 0.1
#define CLEAR_LINE "\r\033[K"

/* Control characters, in UTF-8 or as the single bytes of older terminals, become \xNN. */
static void append_escaped(GString *line, const char *text)
{
    while (*text) {
        gunichar letter = g_utf8_get_char_validated(text, -1);
        bool valid = g_unichar_validate(letter);
        const char *next = valid ? g_utf8_next_char(text) : text + 1;
        bool control = g_unichar_iscntrl(valid ? letter : (unsigned char)*text);
        for (; text < next; text++)
            g_string_append_printf(line, control ? "\\x%02x" : "%c", (unsigned char)*text);
    }
}

static bool shares_line;

void terminal_share_line()
{
    shares_line = true;
}

void terminal_say_columns(FILE *stream, const char *first, const char *second)
{
    g_autoptr(GString) line = g_string_new(shares_line && isatty(fileno(stream)) ? CLEAR_LINE : "");
    append_escaped(line, first);
    if (second)
        append_escaped(g_string_append_c(line, '\t'), second);
    fputs(g_string_append_c(line, '\n')->str, stream);
}

void terminal_say(FILE *stream, const char *format, ...)
{
    va_list values;
    va_start(values, format);
    g_autofree char *text = g_strdup_vprintf(format, values);
    va_end(values);
    terminal_say_columns(stream, text, nullptr);
}

void progress_bar_draw(void *context, const char *label, double fraction)
{
    static const char full[] = "========================";
    const int width = sizeof full - 1;
    progress_bar *bar = context;
    double now = monotonic_seconds();
    if (bar->started == 0)
        bar->started = now;
    if (now - bar->last_drawn < REDRAW_SECONDS)
        return;
    bar->last_drawn = now;
    if (!isatty(STDERR_FILENO))
        return;
    char time_left[32] = "";
    double left = seconds_left(now - bar->started, fraction);
    if (left >= 0)
        snprintf(time_left, sizeof time_left, "%.0f:%02.0f left", floor(ceil(left) / 60),
                 fmod(ceil(left), 60));
    fprintf(stderr, "\r[%-*.*s] %3.0f%% %-11s %.34s\033[K", width, (int)(fraction * width), full,
            floor(100 * fraction), time_left, label);
    bar->visible = true;
}

void progress_bar_clear(progress_bar *bar)
{
    if (bar->visible)
        fputs(CLEAR_LINE, stderr);
    bar->visible = false;
}

static atomic_int caught_signal;

static void remember_signal(int number)
{
    caught_signal = number;
}

void terminal_catch_interrupts()
{
    static const int signals[] = {SIGINT, SIGTERM, SIGHUP, SIGUSR1};
    const struct sigaction action = {.sa_handler = remember_signal, .sa_flags = SA_RESETHAND};
    for (size_t i = 0; i < sizeof signals / sizeof *signals; i++) {
        struct sigaction before;
        sigaction(signals[i], nullptr, &before);
        bool under_nohup = signals[i] == SIGHUP && before.sa_handler == SIG_IGN;
        if (!under_nohup)
            sigaction(signals[i], &action, nullptr);
    }
}

bool terminal_interrupted(void *)
{
    return caught_signal != 0;
}

int terminal_fail(const stemd_error *error)
{
    bool is_side_effect = caught_signal && error->status != STEMD_ERR_CANCELLED;
    terminal_say(stderr, "stemd: %s", is_side_effect ? "interrupted" : error->message);
    if (caught_signal)
        raise(caught_signal);
    return error->status == STEMD_ERR_OPTION ? EXIT_USAGE : EXIT_FAILURE;
}
