#include "server/jobs/manifest.h"

#include <errno.h>
#include <glib.h>
#include <libdeflate.h>
#include <stdio.h>

#include "server/jobs/outputs.h"
#include "server/jobs/result.h"

static bool fail_file(stemd_error *error, const char *action, const char *name)
{
    stemd_fail(error, STEMD_ERR_IO, "cannot %s %s: %s", action, name, strerror(errno));
    return false;
}

static bool write_json_form(const char *folder, const sidecar *kind, stemd_error *error)
{
    g_autofree char *path = g_build_filename(folder, kind->file, nullptr);
    g_autofree char *json_path = g_build_filename(folder, kind->json_file, nullptr);
    FILE *json = fopen(json_path, "we");
    if (!json)
        return fail_file(error, "write", kind->json_file);
    bool converted = kind->print_json(path, json, error) == STEMD_OK;
    bool written = !ferror(json);
    written &= fclose(json) == 0;
    return converted && (written || fail_file(error, "write", kind->json_file));
}

/* Knowing sizes and checksums now lets any replica stream a ZIP later, without building one. */
static bool add_file(json_t *files, const char *folder, const char *name, stemd_error *error)
{
    g_autofree char *path = g_build_filename(folder, name, nullptr);
    FILE *file = fopen(path, "rbe");
    if (!file)
        return fail_file(error, "read", name);
    static char buffer[256 << 10];
    uint32_t crc = 0;
    json_int_t size = 0;
    while (!feof(file) && !ferror(file)) {
        size_t got = fread(buffer, 1, sizeof buffer, file);
        crc = libdeflate_crc32(crc, buffer, got);
        size += (json_int_t)got;
    }
    bool whole = !ferror(file) || fail_file(error, "read", name);
    fclose(file);
    json_object_set_new(files, name, json_pack("{s:I, s:I}", "size", size, "crc", (json_int_t)crc));
    return whole;
}

/* A file that is called after the user's own is stored under its stem's name all the same. */
static bool add_output(json_t *files, const char *folder, const json_t *output, stemd_error *error)
{
    const char *file = json_text_at(output, "file"), *stem = json_text_at(output, "name");
    if (!add_file(files, folder, file, error))
        return false;
    g_autofree char *key = stem ? g_strconcat(stem, strrchr(file, '.'), nullptr) : nullptr;
    if (key && strcmp(key, file) != 0)
        json_object_set_new(json_object_get(files, file), "key", json_string(key));
    return true;
}

const char *manifest_key(const char *name, const json_t *entry)
{
    const char *key = json_text_at(entry, "key");
    return key ? key : name;
}

json_t *manifest_make(const char *folder, const json_t *result, stemd_error *error)
{
    json_auto_t *files = json_object();
    json_auto_t *outputs = outputs_list(result);
    bool done = true;
    for (size_t i = 0; done && i < json_array_size(outputs); i++)
        done = add_output(files, folder, json_array_get(outputs, i), error);
    for (const sidecar *kind = sidecars; done && kind->name; kind++)
        if (json_object_get(result, kind->name))
            done = write_json_form(folder, kind, error) &&
                   add_file(files, folder, kind->json_file, error);
    return done && add_file(files, folder, RESULT_FILE, error) ? json_incref(files) : nullptr;
}
