/* stemd models */
#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <stdlib.h>
#include <sys/file.h>
#include <unistd.h>

#include "server/commands/arguments.h"
#include "server/commands/commands.h"
#include "server/commands/hub.h"
#include "server/commands/terminal.h"
#include "server/jobs/models.h"
#include "server/support/files.h"

enum { MAX_FILES = 4 };

/* A bag's networks go in a folder, each under the name of its source. */
typedef struct {
    const char *name, *repository, *summary;
    struct {
        const char *signature, *source;
    } files[MAX_FILES];
} published_model;

static const published_model published[] = {
    {.name = "htdemucs",
     .repository = "adefossez/HTDemucs",
     .summary = "drums, bass, other, vocals",
     .files = {{.signature = "955717e8"}}},
    {.name = "htdemucs_ft",
     .repository = "adefossez/HTDemucs-ft",
     .summary = "the same, with a network for each",
     .files = {{.signature = "f7e0c4bc", .source = "drums"},
               {.signature = "d12395a8", .source = "bass"},
               {.signature = "92cfc3b6", .source = "other"},
               {.signature = "04573f0d", .source = "vocals"}}},
    {.name = "htdemucs_6s",
     .repository = "adefossez/HTDemucs-6s",
     .summary = "those, guitar and piano",
     .files = {{.signature = "5c90dfd2"}}},
    {},
};

static stemd_status check_installed(const char *name, const char *folder, stemd_error *error)
{
    stemd_options options = {};
    stemd_options_set(&options, "model", name, error);
    return stemd_options_check(&options, &(stemd_runtime){.models_dir = folder}, error);
}

static stemd_status list(const char *folder, stemd_error *error)
{
    g_autofree stemd_model_info *models = nullptr;
    size_t count;
    if (stemd_models_list(folder, &models, &count, error) != STEMD_OK)
        return error->status;
    for (const stemd_model_info *model = models; model < models + count; model++) {
        g_autoptr(GString) stems = g_string_new(model->stems[0]);
        for (int k = 1; k < model->stem_count; k++)
            g_string_append_printf(stems, ", %s", model->stems[k]);
        terminal_say(stdout, "%-12s %-10s %s", model->name,
                     model->shipped ? "shipped" : "installed", stems->str);
        terminal_say(stdout, "%23s %s", "", *model->terms ? model->terms : "No terms are stated.");
    }
    for (const published_model *model = published; model->name; model++) {
        stemd_error why;
        stemd_status status = check_installed(model->name, folder, &why);
        if (status)
            terminal_say(stdout, "%-12s %-10s %s", model->name,
                         status == STEMD_ERR_OPTION ? "not pulled" : "damaged",
                         status == STEMD_ERR_OPTION ? model->summary : why.message);
    }
    return STEMD_OK;
}

/* Into `staging`, as `entry`, which is what the models folder will hold. */
static stemd_status download(const published_model *model, const char *staging, const char *entry,
                             stemd_error *error)
{
    g_autofree char *target = g_build_filename(staging, entry, nullptr);
    if (g_mkdir_with_parents(model->files->source ? target : staging, 0777) != 0)
        return stemd_fail(error, STEMD_ERR_IO, "cannot create %s: %s", staging, strerror(errno));
    for (int i = 0; i < MAX_FILES && model->files[i].signature; i++) {
        const char *source = model->files[i].source;
        g_autofree char *file = g_strconcat(model->files[i].signature, ".safetensors", nullptr);
        g_autofree char *path =
            source ? g_strdup_printf("%s/%s.safetensors", target, source) : g_strdup(target);
        progress_bar bar = {};
        terminal_say(stderr, "Downloading %s from %s", file, model->repository);
        stemd_status status = hub_download(&(hub_request){.repository = model->repository,
                                                          .file = file,
                                                          .path = path,
                                                          .on_progress = progress_bar_draw,
                                                          .is_cancelled = terminal_interrupted,
                                                          .context = &bar},
                                           error);
        progress_bar_clear(&bar);
        if (status)
            return status;
    }
    return check_installed(model->name, staging, error);
}

/* Jobs see nothing of it until it is whole and loads. A damaged one is replaced. */
static stemd_status install(const published_model *model, const char *folder, stemd_error *error)
{
    g_autofree char *staging = g_build_filename(folder, ".pulling", nullptr);
    g_autofree char *entry =
        g_strconcat(model->name, model->files->source ? "" : ".safetensors", nullptr);
    g_autofree char *staged = g_build_filename(staging, entry, nullptr);
    g_autofree char *path = g_build_filename(folder, entry, nullptr);
    remove_tree(staging); /* of a pull that was killed */
    stemd_status status = download(model, staging, entry, error);
    if (!status && ((model->files->source && !remove_tree(path)) || rename(staged, path) != 0))
        status = stemd_fail(error, STEMD_ERR_IO, "cannot write %s: %s", path, strerror(errno));
    remove_tree(staging);
    if (!status)
        terminal_say(stdout, "%s", path);
    return status;
}

static stemd_status pull(const published_model *model, const char *folder, bool force,
                         stemd_error *error)
{
    terminal_say(stderr, "Terms of %s: " STEMD_DEMUCS_TERMS, model->name);
    int lock = g_mkdir_with_parents(folder, 0777) ? -1 : open(folder, O_RDONLY | O_CLOEXEC);
    if (lock < 0)
        return stemd_fail(error, STEMD_ERR_IO, "cannot create %s: %s", folder, strerror(errno));
    flock(lock, LOCK_EX); /* pulls take turns, since they share the staging folder */
    terminal_catch_interrupts();
    stemd_status status = STEMD_OK;
    if (force || check_installed(model->name, folder, error) != STEMD_OK)
        status = install(model, folder, error);
    else
        terminal_say(stderr, "%s is installed already; --force downloads it again", model->name);
    close(lock);
    return status;
}

int command_models(int argc, char **argv)
{
    const char *folder = nullptr;
    bool force = false;
    // clang-format off
    const flag flags[] = {
        {.name = "models-dir", .value_name = "DIR", .text = &folder,
         .help = "The folder of pulled and further models (default: ~/.local/share/stemd/models)"},
        {.name = "force", .on = &force, .help = "Download a model that is installed already"},
        {},
    };
    // clang-format on
    const command_line line = {.usage = "stemd models list | pull NAME [options]",
                               .summary =
                                   "Lists the models, or downloads one of " STEMD_DEMUCS_MODELS
                                   "\nfrom Hugging Face or from HF_ENDPOINT.",
                               .flags = flags};
    g_auto(argument_list) words = {};
    arguments_parse(&line, argc, argv, &words);
    folder = folder ? folder : models_default_folder();
    stemd_error error;
    if (words.count == 1 && strcmp(words.items[0], "list") == 0)
        return list(folder, &error) ? terminal_fail(&error) : EXIT_SUCCESS;
    if (words.count != 2 || strcmp(words.items[0], "pull") != 0)
        arguments_fail(&line, "say list, or pull and a model's name");
    const published_model *model = published;
    while (model->name && strcmp(model->name, words.items[1]) != 0)
        model++;
    if (!model->name)
        arguments_fail(&line, "only these can be pulled: " STEMD_DEMUCS_MODELS);
    return pull(model, folder, force, &error) ? terminal_fail(&error) : EXIT_SUCCESS;
}
