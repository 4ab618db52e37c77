#include "server/jobs/models.h"

#include <sys/stat.h>

#include "server/support/system.h"

const char *models_default_folder()
{
    g_autofree char *folder = g_build_filename(g_get_user_data_dir(), "stemd", "models", nullptr);
    return environment_or("STEMD_MODELS_DIR", g_intern_string(folder));
}

/* Text that changes whenever a file in the folder does. */
static char *describe_folder(const char *folder)
{
    GString *listing = g_string_new(nullptr);
    g_autoptr(GDir) entries = g_dir_open(folder, 0, nullptr);
    for (const char *name; entries && (name = g_dir_read_name(entries));) {
        g_autofree char *path = g_build_filename(folder, name, nullptr);
        struct stat file;
        if (stat(path, &file) == 0)
            g_string_append_printf(listing, "%s/%jd/%jd.%ld/", name, (intmax_t)file.st_size,
                                   (intmax_t)file.st_ctim.tv_sec, file.st_ctim.tv_nsec);
    }
    return g_string_free(listing, FALSE);
}

stemd_model_info *models_list(model_cache *self, size_t *count, failure *why)
{
    g_autofree char *listing = describe_folder(self->folder);
    pthread_mutex_lock(&self->mutex);
    if (g_strcmp0(listing, self->listing) != 0) {
        models_clear(self);
        stemd_error error;
        if (stemd_models_list(self->folder, &self->list, &self->count, &error) == STEMD_OK)
            self->listing = g_steal_pointer(&listing);
        else
            fail_from_core(why, &error);
    }
    *count = self->listing ? self->count : 0;
    stemd_model_info *copy = g_memdup2(self->list, *count * sizeof *copy);
    pthread_mutex_unlock(&self->mutex);
    return copy;
}

void models_clear(model_cache *self)
{
    g_clear_pointer(&self->listing, g_free);
    g_clear_pointer(&self->list, free);
}
