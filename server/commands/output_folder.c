#include "server/commands/output_folder.h"

#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "server/jobs/outputs.h"
#include "server/jobs/result.h"

/* Anyone may have a result.json, so only one with our members counts. */
static void read_earlier(output_folder *folder)
{
    g_autofree char *path = g_build_filename(folder->path, RESULT_FILE, nullptr);
    json_auto_t *result = json_load_file(path, 0, nullptr);
    json_t *stems, *costs;
    const char *method;
    int version;
    folder->earlier_files = json_object();
    if (json_unpack(result, "{s:i, s:s, s:o, s:o}", "version", &version, "method", &method, "stems",
                    &stems, "costs", &costs) != 0)
        return;
    folder->earlier = json_incref(result);
    json_object_set_new(folder->earlier_files, RESULT_FILE, json_true());
    json_auto_t *outputs = outputs_list(result);
    for (size_t i = 0; i < json_array_size(outputs); i++)
        json_object_set_new(folder->earlier_files, json_text_at(json_array_get(outputs, i), "file"),
                            json_true());
}

stemd_status output_folder_open(output_folder *folder, const char *path, stemd_error *error)
{
    *folder = (output_folder){.path = path, .lock = -1, .is_new = access(path, F_OK) != 0};
    if (g_mkdir_with_parents(path, 0777) != 0)
        return stemd_fail(error, STEMD_ERR_IO, "cannot create the folder %s: %m", path);
    folder->lock = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    /* Any other failure means a file system that cannot lock a folder. */
    if (flock(folder->lock, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
        folder->is_new = false;
        return stemd_fail(error, STEMD_ERR_IO,
                          "another run is writing to %s; wait for it, or choose another folder",
                          path);
    }
    read_earlier(folder);
    return STEMD_OK;
}

void output_folder_close(output_folder *folder)
{
    if (folder->is_new)
        rmdir(folder->path);
    if (folder->lock >= 0)
        close(folder->lock);
    json_decref(folder->earlier);
    json_decref(folder->earlier_files);
}

bool output_folder_is_of(const output_folder *folder, const char *input)
{
    json_auto_t *names = json_pack("[o]", json_from_bytes(basename(input)));
    return json_equal(names, json_object_get(json_object_get(folder->earlier, "input"), "files"));
}

/* The result leaves out what its method does not take, and names the method that `auto` chose. */
static bool used_options(const json_t *result, const stemd_options *options)
{
    for (int option = 0; option < STEMD_OPTION_COUNT; option++) {
        const char *text = stemd_options_text(options, option);
        const json_t *used = json_object_get(json_object_get(result, "options"),
                                             stemd_option_describe(option)->name);
        json_auto_t *wanted = option_value_to_json(option, text);
        if (option == STEMD_OPT_METHOD && strcmp(text, "auto") == 0
                ? !json_text_at(result, "reason")
                : text && (used ? !json_equal(used, wanted) : option <= STEMD_OPT_SOURCES))
            return false;
    }
    return true;
}

/* A result from before models were listed may have used any. */
static bool allows_commercial_use(const json_t *result)
{
    const json_t *models = json_object_get(result, "models");
    for (size_t i = 0; i < json_array_size(models); i++)
        if (!json_is_true(json_object_get(json_array_get(models, i), "commercial_use")))
            return false;
    return models != nullptr;
}

bool output_folder_is_up_to_date(const output_folder *folder, const char *input,
                                 const stemd_options *options, bool commercial_only)
{
    struct stat recording, output;
    if (!folder->earlier || stat(input, &recording) != 0)
        return false;
    const char *file;
    const json_t *unused;
    json_object_foreach (folder->earlier_files, file, unused) {
        if (fstatat(folder->lock, file, &output, 0) != 0 || output.st_mtime < recording.st_mtime)
            return false;
    }
    return used_options(folder->earlier, options) &&
           (!commercial_only || allows_commercial_use(folder->earlier));
}
