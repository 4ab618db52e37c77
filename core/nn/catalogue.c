/* Finds models by name: in the user's folder, or among those built into the library. */
#include "core/nn/model.h"
#include "scripts/embedded.h"

#include <dirent.h>
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

extern const sd_embedded sd_shipped_models[]; /* see mk/models.mk */

static bool is_plain_name(const char *name)
{
    static const char allowed[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-.";
    return *name && *name != '.' && !name[strspn(name, allowed)] &&
           strlen(name) < sizeof((stemd_model_info){}).name;
}

/* A file, or else a bag's folder. */
static bool find_installed(const char *name, const stemd_runtime *runtime, char path[PATH_MAX])
{
    struct stat facts;
    if (!runtime->models_dir || !is_plain_name(name))
        return false;
    snprintf(path, PATH_MAX, "%s/%s" SD_MODEL_EXTENSION, runtime->models_dir, name);
    if (stat(path, &facts) == 0)
        return true;
    snprintf(path, PATH_MAX, "%s/%s/vocals" SD_MODEL_EXTENSION, runtime->models_dir, name);
    bool is_bag = stat(path, &facts) == 0;
    snprintf(path, PATH_MAX, "%s/%s", runtime->models_dir, name);
    return is_bag;
}

bool sd_model_is_installed(const char *name, const stemd_runtime *runtime)
{
    return find_installed(name, runtime, (char[PATH_MAX]){});
}

static stemd_status open_model(const char *name, const stemd_runtime *runtime, sd_model **model,
                               stemd_error *error)
{
    char path[PATH_MAX];
    if (find_installed(name, runtime, path))
        return sd_model_load(path, model, nullptr, error);
    for (const sd_embedded *file = sd_shipped_models; file->name; file++)
        if (strcmp(name, file->name) == 0) {
            SD_TRY(sd_model_parse(file->bytes, file->size, model, nullptr, error));
            (*model)->info.shipped = true;
            return STEMD_OK;
        }
    if (runtime->allow_model_path && strpbrk(name, "/."))
        return sd_model_load(name, model, nullptr, error);
    stemd_fail(error, STEMD_ERR_OPTION,
               sd_list_find(STEMD_DEMUCS_MODELS, name) < 0
                   ? "there is no model named '%.64s'"
                   : "model %s is not installed; `stemd models pull` downloads it",
               name);
    return STEMD_ERR_OPTION;
}

stemd_status sd_model_find(const char *asked, const stemd_runtime *runtime, sd_model **model,
                           stemd_error *error)
{
    char name[PATH_MAX];
    snprintf(name, sizeof name, "%s", asked);
    for (size_t end = strlen(name); end > 1 && name[end - 1] == '/'; end--)
        name[end - 1] = '\0'; /* as a shell completes a bag's folder */
    SD_TRY(open_model(name, runtime, model, error));
    snprintf((*model)->info.name, sizeof(*model)->info.name, "%s", basename(name));
    if ((*model)->info.commercial_use || !runtime->commercial_only)
        return STEMD_OK;
    sd_model_destroy(*model);
    *model = nullptr;
    stemd_fail(
        error, STEMD_ERR_OPTION,
        "model %.64s is not marked for commercial use, and only such models are allowed here",
        basename(name));
    return STEMD_ERR_OPTION;
}

static void list_model(const char *name, const char *models_dir, stemd_model_info *list,
                       size_t *count)
{
    for (size_t i = 0; i < *count; i++)
        if (strcmp(list[i].name, name) == 0)
            return;
    sd_model *model = nullptr;
    stemd_error ignored;
    if (sd_model_find(name, &(stemd_runtime){.models_dir = models_dir}, &model, &ignored) ==
            STEMD_OK &&
        model->architecture != SD_POSTFILTER)
        list[(*count)++] = model->info;
    sd_model_destroy(model);
}

stemd_status stemd_models_list(const char *models_dir, stemd_model_info **models, size_t *count,
                               stemd_error *error)
{
    struct dirent **entries = nullptr;
    int found = models_dir ? scandir(models_dir, &entries, nullptr, alphasort) : 0;
    if (found < 0 && errno != ENOENT)
        return stemd_fail(error, STEMD_ERR_IO, "cannot read the models folder");
    found = SD_MAX(found, 0);
    *count = 0;
    size_t shipped = 0;
    while (sd_shipped_models[shipped].name)
        shipped++;
    *models = calloc(shipped + found + 1, sizeof **models);
    for (size_t i = 0; *models && i < shipped; i++)
        list_model(sd_shipped_models[i].name, models_dir, *models, count);
    for (int i = 0; i < found; i++) {
        if (sd_names_model_file(entries[i]->d_name))
            *strrchr(entries[i]->d_name, '.') = '\0';
        if (*models)
            list_model(entries[i]->d_name, models_dir, *models, count);
        free(entries[i]);
    }
    free(entries);
    return *models ? STEMD_OK : sd_out_of_memory(error);
}
