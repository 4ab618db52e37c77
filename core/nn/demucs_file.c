/* Makes models of Demucs' files: of one, or of a folder that holds one named after each source. */
#include "core/nn/model.h"

#include <dirent.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

stemd_status sd_demucs_model_create(sd_safetensors *file, sd_model **model, stemd_error *error)
{
    sd_model *self = *model = calloc(1, sizeof *self);
    if (!self)
        return sd_out_of_memory(error);
    sd_demucs_model *demucs = &self->demucs;
    self->architecture = SD_HTDEMUCS;
    self->info = (stemd_model_info){.architecture = "htdemucs", .terms = STEMD_DEMUCS_TERMS};
    demucs->files[demucs->file_count++] = *file;
    *file = (sd_safetensors){};
    SD_TRY(sd_demucs_shape_read(demucs->files, &demucs->shape, &self->settings, error));
    SD_TRY(sd_model_read_stems(self->settings, &self->info, error));
    SD_TRY(sd_demucs_weights_check(demucs->files, &demucs->shape, &demucs->weights, error));
    self->info.weights = demucs->weights;
    self->rate = demucs->shape.rate;
    return STEMD_OK;
}

static stemd_status add_member(sd_model *bag, const char *folder, int source, stemd_error *error)
{
    char path[PATH_MAX];
    sd_model *member;
    snprintf(path, sizeof path, "%s/%s" SD_MODEL_EXTENSION, folder, bag->info.stems[source]);
    SD_TRY(sd_model_load(path, &member, nullptr, error));
    bool alike =
        member->architecture == SD_HTDEMUCS && member->demucs.file_count == 1 &&
        json_equal(member->settings, bag->settings) &&
        /* NOLINTNEXTLINE(bugprone-suspicious-memory-comparison): see sd_demucs_shape_read */
        memcmp(&member->demucs.shape, &bag->demucs.shape, sizeof(sd_demucs_shape)) == 0;
    sd_safetensors_close(&bag->demucs.files[source]);
    bag->demucs.files[source] = member->demucs.files[0];
    member->demucs.files[0] = (sd_safetensors){};
    sd_model_destroy(member);
    return alike ? STEMD_OK
                 : stemd_fail(error, STEMD_ERR_MODEL, "%s differs in its settings from the others",
                              basename(path));
}

static int is_model_file(const struct dirent *entry)
{
    return sd_names_model_file(entry->d_name);
}

/* Any of them says which sources there are. */
static stemd_status load_any_member(const char *folder, sd_model **model, stemd_error *error)
{
    char path[PATH_MAX];
    struct dirent **entries = nullptr;
    int found = scandir(folder, &entries, is_model_file, alphasort);
    snprintf(path, sizeof path, "%s/%s", folder, found > 0 ? entries[0]->d_name : "");
    for (int i = 0; i < found; i++)
        free(entries[i]);
    free(entries);
    if (found > 0)
        SD_TRY(sd_model_load(path, model, nullptr, error));
    return found > 0 && (*model)->architecture == SD_HTDEMUCS
               ? STEMD_OK
               : stemd_fail(error, STEMD_ERR_MODEL,
                            "a folder must hold a Demucs file for each source, such as "
                            "vocals" SD_MODEL_EXTENSION);
}

stemd_status sd_demucs_bag_load(const char *folder, sd_model **model, stemd_error *error)
{
    SD_TRY(load_any_member(folder, model, error));
    sd_model *bag = *model;
    bag->demucs.file_count = bag->info.stem_count;
    bag->info.weights *= bag->info.stem_count;
    for (int source = 0; source < bag->info.stem_count; source++)
        SD_TRY(add_member(bag, folder, source, error));
    return STEMD_OK;
}
