#include <cblas.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "server/commands/commands.h"
#include "server/jobs/launcher.h"

static const struct {
    const char *name;
    int (*run)(int argc, char **argv);
    const char *summary; /* nullptr hides the command */
} commands[] = {
    {.name = "serve", .run = command_serve, .summary = "Run the HTTP service"},
    {.name = "separate", .run = command_separate, .summary = "Separate a recording into stems"},
    {.name = "eval",
     .run = command_eval,
     .summary = "Score separated stems against the true sources"},
    {.name = "models",
     .run = command_models,
     .summary = "List the models, or download one of Demucs'"},
    {.name = "train", .run = command_train, .summary = "Train a source model from solo recordings"},
    {.name = LAUNCHER_COMMAND, .run = command_job_launcher},
    {},
};

/* OpenBLAS starts a thread per visible CPU as it loads, before main() can ask for fewer, and core
 * does its own threading. So the libraries load while the process sees only one CPU. */
static cpu_set_t allowed_cpus;

static void hide_cpus()
{
    cpu_set_t current;
    CPU_ZERO(&current);
    CPU_SET(sched_getcpu(), &current);
    if (sched_getaffinity(0, sizeof allowed_cpus, &allowed_cpus) == 0)
        sched_setaffinity(0, sizeof current, &current);
}

[[gnu::section(".preinit_array"), gnu::used]] static void (*before_libraries)() = hide_cpus;

static bool prepare_blas()
{
    sched_setaffinity(0, sizeof allowed_cpus, &allowed_cpus);
    if (openblas_get_parallel() != OPENBLAS_SEQUENTIAL)
        return true;
    fputs("stemd: the serial build of OpenBLAS gives wrong results when threads share it; "
          "install the pthread build (Debian: libopenblas0-pthread)\n",
          stderr);
    return false;
}

static void print_usage(FILE *out)
{
    fputs("Usage: stemd COMMAND [options]\n\nAudio source separation.\n\nCommands:\n", out);
    for (size_t i = 0; commands[i].name; i++)
        if (commands[i].summary)
            fprintf(out, "  %-10s %s\n", commands[i].name, commands[i].summary);
    fputs("\n`stemd COMMAND --help` lists a command's options; `stemd --version` prints the "
          "version.\n",
          out);
}

int main(int argc, char **argv)
{
    if (!prepare_blas())
        return EXIT_FAILURE;
    const char *name = argc > 1 ? argv[1] : "";
    for (size_t i = 0; commands[i].name; i++)
        if (strcmp(name, commands[i].name) == 0)
            return commands[i].run(argc - 1, argv + 1);
    if (strcmp(name, "--version") == 0) {
        puts("stemd " STEMD_VERSION);
        return EXIT_SUCCESS;
    }
    if (strcmp(name, "--help") == 0 || strcmp(name, "-h") == 0 || strcmp(name, "help") == 0) {
        print_usage(stdout);
        return EXIT_SUCCESS;
    }
    if (*name)
        fprintf(stderr, "stemd: unknown command '%s'\n", name);
    print_usage(stderr);
    return EXIT_USAGE;
}
