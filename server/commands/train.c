/* stemd train */
#include <glib.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "server/commands/arguments.h"
#include "server/commands/commands.h"
#include "server/commands/terminal.h"
#include "server/support/system.h"

static void show_progress(void *context, const stemd_train_progress *progress)
{
    if (!isnan(progress->validation_loss)) {
        long left = lround(progress->seconds_left);
        progress_bar_clear(context);
        printf("step %d of %d: loss %.4f, validation %.4f, %ld:%02ld:%02ld left\n", progress->step,
               progress->steps, progress->loss, progress->validation_loss, left / 3600,
               left / 60 % 60, left % 60);
        fflush(stdout);
    }
    progress_bar_draw(context, "training", (double)progress->step / progress->steps);
}

int command_train(int argc, char **argv)
{
    progress_bar bar = {};
    g_auto(argument_list) data = {}, recipes = {};
    stemd_training training = {
        .context = &bar, .on_progress = show_progress, .is_cancelled = terminal_interrupted};
    // clang-format off
    const flag flags[] = {
        {.name = "data", .value_name = "DIR", .list = &data,
         .help = "A folder that holds the recipe's recordings; may be repeated"},
        {.name = "out", .value_name = "FILE", .letter = 'o', .text = &training.model_path,
         .help = "The model to write, such as piano.safetensors; its folder is created if missing"},
        {.name = "resume", .on = &training.resume, .help = "Go on from FILE.checkpoint"},
        {.name = "steps", .value_name = "N", .integer = &training.steps, .min = 1, .max = 1e9,
         .help = "Train for this many steps instead of the recipe's"},
        {.name = "threads", .value_name = "N", .integer = &training.threads, .min = 1, .max = 256,
         .help = "Threads to use; never changes the result (default: all cores)"},
        {},
    };
    // clang-format on
    const command_line line = {.usage = "stemd train RECIPE --data DIR -o FILE [options]",
                               .summary = "Trains a source model from folders of solo recordings.",
                               .flags = flags};
    arguments_parse(&line, argc, argv, &recipes);
    if (recipes.count != 1 || !data.count || !training.model_path)
        arguments_fail(&line, "give one recipe, at least one --data folder, and -o");
    training.recipe_path = recipes.items[0];
    training.data_dirs = data.items;
    training.data_dir_count = data.count;
    if (!training.threads)
        training.threads = system_cores();

    g_autofree char *folder = g_path_get_dirname(training.model_path);
    g_mkdir_with_parents(folder, 0777); /* a failure shows when the first checkpoint is written */

    stemd_error error;
    terminal_catch_interrupts();
    stemd_status status = stemd_train(&training, &error);
    progress_bar_clear(&bar);
    if (status)
        return terminal_fail(&error);
    terminal_say(stdout, "%s", training.model_path);
    return EXIT_SUCCESS;
}
