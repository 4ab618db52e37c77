/* Finds models by name: in the user's folder, or among those built into the library. */
#include "core/nn/model.h"

#include <dirent.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define EXTENSION ".safetensors"

/* mk/models.mk sets this to MODEL(name) for each file in models/. */
#ifndef SHIPPED_MODELS
#define SHIPPED_MODELS
#endif

#define MODEL(name)                                                                                \
    __asm__(".pushsection .rodata\n"                                                               \
            "shipped_" #name ": .incbin \"models/" #name EXTENSION "\"\n"                          \
            "shipped_" #name "_end:\n"                                                             \
            ".popsection");                                                                        \
    __attribute__((visibility("hidden"))) extern const char shipped_##name[],                      \
        shipped_##name##_end[];
SHIPPED_MODELS
#undef MODEL

#define MODEL(name) {#name, shipped_##name, shipped_##name##_end},
static const struct {
    const char *name, *start, *end;
} shipped[] = {SHIPPED_MODELS{.name = NULL, .start = NULL, .end = NULL}};

static bool is_plain_name(const char *name)
{
    static const char allowed[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-.";
    return *name && *name != '.' && !name[strspn(name, allowed)] &&
           strlen(name) < sizeof((stemd_model_info){0}).name;
}

static stemd_status open_model(const char *name, const stemd_runtime *runtime, sd_model **model,
                               stemd_error *error)
{
    if (runtime->models_dir && is_plain_name(name)) {
        char path[PATH_MAX];
        snprintf(path, sizeof path, "%s/%s" EXTENSION, runtime->models_dir, name);
        if (access(path, F_OK) == 0)
            return sd_model_load(path, model, NULL, error);
    }
    for (size_t i = 0; shipped[i].name; i++)
        if (strcmp(name, shipped[i].name) == 0) {
            size_t size = (uintptr_t)shipped[i].end - (uintptr_t)shipped[i].start;
            SD_TRY(sd_model_parse(shipped[i].start, size, model, NULL, error));
            (*model)->info.shipped = true;
            return STEMD_OK;
        }
    if (runtime->allow_model_path && strpbrk(name, "/."))
        return sd_model_load(name, model, NULL, error);
    stemd_fail(error, STEMD_ERR_OPTION, "there is no model named '%.64s'", name);
    return STEMD_ERR_OPTION;
}

stemd_status sd_model_find(const char *name, const stemd_runtime *runtime, sd_model **model,
                           stemd_error *error)
{
    SD_TRY(open_model(name, runtime, model, error));
    snprintf((*model)->info.name, sizeof(*model)->info.name, "%s", basename(name));
    return STEMD_OK;
}

static int is_model_file(const struct dirent *entry)
{
    const char *dot = strrchr(entry->d_name, '.');
    return dot && strcmp(dot, EXTENSION) == 0;
}

static void list_model(const char *name, const char *models_dir, stemd_model_info *list,
                       size_t *count)
{
    for (size_t i = 0; i < *count; i++)
        if (strcmp(list[i].name, name) == 0)
            return;
    sd_model *model = NULL;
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
    struct dirent **entries = NULL;
    int found = models_dir ? scandir(models_dir, &entries, is_model_file, alphasort) : 0;
    if (found < 0)
        return stemd_fail(error, STEMD_ERR_IO, "cannot read the models folder");
    *count = 0;
    *models = calloc(SD_COUNT(shipped) + found, sizeof **models);
    for (size_t i = 0; *models && shipped[i].name; i++)
        list_model(shipped[i].name, models_dir, *models, count);
    for (int i = 0; i < found; i++) {
        entries[i]->d_name[strlen(entries[i]->d_name) - strlen(EXTENSION)] = '\0';
        if (*models)
            list_model(entries[i]->d_name, models_dir, *models, count);
        free(entries[i]);
    }
    free(entries);
    return *models ? STEMD_OK : sd_out_of_memory(error);
}
