/* stemd separate */
#include <glib.h>
#include <stdio.h>

#include "server/commands/arguments.h"
#include "server/commands/batch.h"
#include "server/commands/commands.h"
#include "server/commands/output_folder.h"
#include "server/commands/terminal.h"
#include "server/jobs/models.h"
#include "server/jobs/outputs.h"
#include "server/jobs/separation.h"
#include "server/support/system.h"

static void print_file(const char *folder, const json_t *entry)
{
    g_autofree char *path = g_build_filename(folder, json_text_at(entry, "file"), nullptr);
    const char *input = json_text_at(entry, "input");
    terminal_say_columns(stdout, path, input);
}

/* What the command line asks for. */
typedef struct {
    separation job;
    bool quiet, force, each;
    progress_bar bar;
} command;

/* Among several recordings, a message must say which it is about. */
static void tell(const command *asked, const char *kind, const char *text)
{
    terminal_say(stderr, "stemd: %s%s%s%s", asked->each ? asked->job.inputs->path : "",
                 asked->each ? ": " : "", kind, text);
}

static void report(const command *asked, const json_t *result)
{
    size_t index;
    const json_t *item;
    json_array_foreach (json_object_get(result, "warnings"), index, item)
        tell(asked, "warning: ", json_text_at(item, "message"));
    if (asked->quiet)
        return;
    if (json_text_at(result, "reason") && !asked->each)
        terminal_say(stderr, "Method %s: %s", json_text_at(result, "method"),
                     json_text_at(result, "reason"));
    json_auto_t *outputs = outputs_list(result);
    json_array_foreach (outputs, index, item)
        print_file(asked->job.folder, item);
}

static stemd_status check_memory(const separation *job, stemd_error *error)
{
    double needed = (double)separation_memory(job);
    if (needed <= (double)system_memory())
        return STEMD_OK;
    return stemd_fail(error, STEMD_ERR_LIMIT,
                      "this job may need %.1f GB of memory, and there are %.1f; ask for fewer "
                      "sources or bases, or a longer hop",
                      needed / 1e9, (double)system_memory() / 1e9);
}

static stemd_status separate_into(command *asked, const output_folder *folder, stemd_error *error)
{
    separation *job = &asked->job;
    if (asked->each && !asked->force && folder->earlier &&
        !output_folder_is_of(folder, job->inputs->path))
        return stemd_fail(error, STEMD_ERR_OPTION,
                          "%s holds another recording's stems; add --force to replace them",
                          job->folder);
    if (asked->each && !asked->force &&
        output_folder_is_up_to_date(folder, job->inputs->path, &job->options,
                                    job->runtime.commercial_only)) {
        if (!asked->quiet)
            tell(asked, "", "already done");
        return STEMD_OK;
    }
    job->replaceable = asked->force ? nullptr : folder->earlier_files;
    json_auto_t *result = nullptr;
    stemd_status status = separation_open(job, error);
    if (status == STEMD_OK)
        status = check_memory(job, error);
    if (status == STEMD_OK)
        status = separation_run(job, &result, error);
    separation_close(job);
    progress_bar_clear(&asked->bar);
    if (status == STEMD_OK)
        report(asked, result);
    return status;
}

static int run(command *asked)
{
    stemd_error error;
    output_folder folder;
    stemd_status status = output_folder_open(&folder, asked->job.folder, &error);
    if (status == STEMD_OK)
        status = separate_into(asked, &folder, &error);
    output_folder_close(&folder);
    if (status == STEMD_OK)
        return EXIT_SUCCESS;
    if (!asked->each)
        return terminal_fail(&error);
    if (!terminal_interrupted(nullptr))
        tell(asked, "", error.message);
    return EXIT_FAILURE;
}

static void note_fraction(void *fraction, const char *, double value)
{
    *(_Atomic double *)fraction = value;
}

static int run_task(const batch_task *task, void *context)
{
    command asked = *(const command *)context;
    asked.job.inputs = &(stemd_input){.path = task->input};
    asked.job.input_count = 1;
    asked.job.folder = task->folder;
    asked.job.runtime.threads = task->threads;
    asked.job.runtime.context = (void *)task->fraction;
    asked.job.runtime.on_progress = note_fraction;
    return run(&asked);
}

int command_separate(int argc, char **argv)
{
    bool quiet = false, force = false, each = false;
    separation job = {
        .limits = {.max_seconds = STEMD_DEFAULT_MAX_SECONDS, .max_channels = STEMD_MAX_CHANNELS},
        .runtime = {.allow_model_path = true, .is_cancelled = terminal_interrupted},
    };
    // clang-format off
    const flag flags[] = {
        {.name = "out", .value_name = "DIR", .letter = 'o', .text = &job.folder,
         .help = "The folder for the stems and result.json; created if missing"},
        {.name = "each", .on = &each,
         .help = "Each FILE, or each file in a folder, is a recording of its own: separate them "
                 "into subfolders of DIR, and skip those already done"},
        {.name = "force", .on = &force,
         .help = "Replace files that an earlier run did not write; with --each, skip nothing"},
        {.name = "threads", .value_name = "N", .integer = &job.runtime.threads, .min = 1,
         .max = 256, .help = "Threads to use; never changes the result (default: all cores)"},
        {.name = "melody", .value_name = "FILE", .text = &job.melody_path,
         .help = "Rows of seconds and Hz that steer the imm method"},
        {.name = "models-dir", .value_name = "DIR", .text = &job.runtime.models_dir,
         .help = "The folder of pulled and further models"},
        {.name = "commercial-only", .on = &job.runtime.commercial_only,
         .help = "Use only models whose terms allow commercial use"},
        {.name = "max-seconds", .value_name = "S", .number = &job.limits.max_seconds, .min = 0.001,
         .max = 1e9, .help = "Refuse longer audio"},
        {.name = "max-channels", .value_name = "N", .integer = &job.limits.max_channels, .min = 1,
         .max = STEMD_MAX_CHANNELS, .help = "Refuse audio with more channels"},
        {.name = "quiet", .letter = 'q', .on = &quiet, .help = "Print only warnings and errors"},
        {},
    };
    // clang-format on
    const command_line line = {
        .usage = "stemd separate FILE... -o DIR [options]",
        .summary = "Separates one recording, or one file per microphone, into DIR/<stem>.wav.",
        .flags = flags,
        .options = &job.options};
    g_auto(argument_list) files = {};
    arguments_parse(&line, argc, argv, &files);
    if (files.count == 0)
        arguments_fail(&line, "no input file");
    if (!job.folder || !*job.folder)
        arguments_fail(&line, "no output folder; give one with -o DIR");
    if (!job.runtime.models_dir)
        job.runtime.models_dir = models_default_folder();
    if (job.runtime.threads == 0)
        job.runtime.threads = system_cores();

    stemd_error error;
    if (each && job.melody_path)
        arguments_fail(&line, "--melody belongs to one recording, and cannot go with --each");
    if (each && stemd_options_check(&job.options, &job.runtime, &error) != STEMD_OK)
        return terminal_fail(&error);

    terminal_catch_interrupts();
    command asked = {.job = job, .quiet = quiet, .force = force, .each = each};
    if (each)
        return batch_run(&(batch){.paths = files.items,
                                  .count = files.count,
                                  .folder = job.folder,
                                  .threads = job.runtime.threads,
                                  .quiet = quiet,
                                  .run = run_task,
                                  .context = &asked});
    stemd_input *inputs = g_new0(stemd_input, files.count);
    for (size_t i = 0; i < files.count; i++)
        inputs[i].path = files.items[i];
    asked.job.inputs = inputs;
    asked.job.input_count = files.count;
    asked.job.runtime.context = &asked.bar;
    asked.job.runtime.on_progress = quiet ? nullptr : progress_bar_draw;
    int status = run(&asked);
    g_free(inputs);
    return status;
}
