#include "server/jobs/manifest.h"

#include <errno.h>
#include <glib.h>
#include <libdeflate.h>
#include <stdio.h>

#include "server/jobs/result.h"

static bool fail_file(stemd_error *error, const char *action, const char *name)
{
    stemd_fail(error, STEMD_ERR_IO, "cannot %s %s: %s", action, name, strerror(errno));
    return false;
}

/* Printed as it goes, because hours of melody make millions of points. */
static bool write_melody_json(const char *folder, stemd_error *error)
{
    g_autofree char *csv_path = g_build_filename(folder, MELODY_FILE, NULL);
    g_autofree char *json_path = g_build_filename(folder, MELODY_JSON_FILE, NULL);
    stemd_melody melody = {0};
    if (stemd_melody_read(csv_path, &melody, error) != STEMD_OK)
        return false;
    FILE *file = fopen(json_path, "we");
    if (file) {
        fputs("{\"melody\":[", file);
        for (size_t i = 0; i < melody.count; i++)
            fprintf(file, "%s{\"seconds\":%.12g,\"hz\":%.12g}", i ? "," : "",
                    melody.points[i].seconds, melody.points[i].hz);
        fputs("]}\n", file);
    }
    free(melody.points);
    bool written = file && !ferror(file);
    return (file && fclose(file) == 0 && written) || fail_file(error, "write", MELODY_JSON_FILE);
}

/* Knowing sizes and checksums now lets any replica stream a ZIP later, without building one. */
static bool add_file(json_t *files, const char *folder, const char *name, stemd_error *error)
{
    g_autofree char *path = g_build_filename(folder, name, NULL);
    FILE *file = fopen(path, "rbe");
    if (!file)
        return fail_file(error, "read", name);
    static char buffer[256 << 10];
    uint32_t crc = 0;
    json_int_t size = 0;
    for (size_t got; (got = fread(buffer, 1, sizeof buffer, file)) > 0; size += (json_int_t)got)
        crc = libdeflate_crc32(crc, buffer, got);
    bool whole = !ferror(file) || fail_file(error, "read", name);
    fclose(file);
    json_object_set_new(files, name, json_pack("{s:I, s:I}", "size", size, "crc", (json_int_t)crc));
    return whole;
}

json_t *manifest_make(const char *folder, const json_t *result, stemd_error *error)
{
    json_auto_t *files = json_object();
    const json_t *stems = json_object_get(result, "stems");
    bool done = true;
    for (size_t i = 0; done && i < json_array_size(stems); i++)
        done = add_file(files, folder, json_text_at(json_array_get(stems, i), "file"), error);
    if (done && json_object_get(result, "melody"))
        done = add_file(files, folder, MELODY_FILE, error) && write_melody_json(folder, error) &&
               add_file(files, folder, MELODY_JSON_FILE, error);
    return done && add_file(files, folder, RESULT_FILE, error) ? json_incref(files) : NULL;
}
