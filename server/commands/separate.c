/* stemd separate */
#include <errno.h>
#include <glib.h>
#include <stdio.h>
#include <unistd.h>

#include "server/commands/arguments.h"
#include "server/commands/commands.h"
#include "server/commands/terminal.h"
#include "server/jobs/outputs.h"
#include "server/jobs/separation.h"
#include "server/support/system.h"

static void print_file(const char *folder, const json_t *entry)
{
    g_autofree char *path = g_build_filename(folder, json_text_at(entry, "file"), NULL);
    const char *input = json_text_at(entry, "input");
    printf("%s%s%s\n", path, input ? "\t" : "", input ? input : "");
}

static void report(const json_t *result, const char *folder, bool quiet)
{
    size_t index;
    const json_t *item;
    json_array_foreach (json_object_get(result, "warnings"), index, item)
        fprintf(stderr, "stemd: warning: %s\n", json_text_at(item, "message"));
    if (quiet)
        return;
    if (json_text_at(result, "reason"))
        fprintf(stderr, "Method %s: %s\n", json_text_at(result, "method"),
                json_text_at(result, "reason"));
    json_auto_t *outputs = outputs_list(result);
    json_array_foreach (outputs, index, item)
        print_file(folder, item);
}

static int run(separation *job, bool quiet)
{
    stemd_error error;
    bool folder_is_new = access(job->folder, F_OK) != 0;
    if (g_mkdir_with_parents(job->folder, 0777) != 0) {
        stemd_fail(&error, STEMD_ERR_IO, "cannot create the folder %s: %s", job->folder,
                   strerror(errno));
        return terminal_fail(&error);
    }
    progress_bar bar = {0};
    job->runtime.context = &bar;
    job->runtime.on_progress = quiet ? NULL : progress_bar_draw;
    job->runtime.is_cancelled = terminal_interrupted;
    terminal_catch_interrupts();
    json_auto_t *result = NULL;
    stemd_status status = separation_open(job, &error);
    if (status == STEMD_OK)
        status = separation_run(job, &result, &error);
    separation_close(job);
    progress_bar_clear(&bar);
    job->runtime.context = NULL;
    if (status != STEMD_OK) {
        if (folder_is_new)
            rmdir(job->folder);
        return terminal_fail(&error);
    }
    report(result, job->folder, quiet);
    return EXIT_SUCCESS;
}

int command_separate(int argc, char **argv)
{
    bool quiet = false;
    separation job = {
        .limits = {.max_seconds = STEMD_DEFAULT_MAX_SECONDS, .max_channels = STEMD_MAX_CHANNELS},
        .runtime = {.allow_model_path = true, .models_dir = getenv("STEMD_MODELS_DIR")},
    };
    // clang-format off
    const flag flags[] = {
        {.name = "out", .value_name = "DIR", .letter = 'o', .text = &job.folder,
         .help = "The folder for the stems and result.json; created if missing"},
        {.name = "threads", .value_name = "N", .integer = &job.runtime.threads, .min = 1,
         .max = 256, .help = "Threads to use; never changes the result (default: all cores)"},
        {.name = "melody", .value_name = "FILE", .text = &job.melody_path,
         .help = "Rows of seconds and Hz that steer the imm method"},
        {.name = "models-dir", .value_name = "DIR", .text = &job.runtime.models_dir,
         .help = "A folder of further models"},
        {.name = "max-seconds", .value_name = "S", .number = &job.limits.max_seconds, .min = 0.001,
         .max = 1e9, .help = "Refuse longer audio"},
        {.name = "max-channels", .value_name = "N", .integer = &job.limits.max_channels, .min = 1,
         .max = STEMD_MAX_CHANNELS, .help = "Refuse audio with more channels"},
        {.name = "quiet", .letter = 'q', .on = &quiet, .help = "Print only warnings and errors"},
        {0},
    };
    // clang-format on
    const command_line line = {
        .usage = "stemd separate FILE... -o DIR [options]",
        .summary = "Separates one recording, or one file per microphone, into DIR/<stem>.wav.",
        .flags = flags,
        .options = &job.options};
    argument_list files = {0};
    arguments_parse(&line, argc, argv, &files);
    if (files.count == 0)
        arguments_fail(&line, "no input file");
    if (!job.folder || !*job.folder)
        arguments_fail(&line, "no output folder; give one with -o DIR");
    if (job.runtime.threads == 0)
        job.runtime.threads = system_cores();

    stemd_input inputs[ARGUMENT_LIST_SIZE] = {0};
    for (size_t i = 0; i < files.count; i++)
        inputs[i].path = files.items[i];
    job.inputs = inputs;
    job.input_count = files.count;
    return run(&job, quiet);
}
