#include "server/jobs/outputs.h"

#include <stdlib.h>
#include <string.h>

#include "server/jobs/rttm.h"

static bool has_melody(const stemd_result *result)
{
    return result->melody.count > 0;
}

static stemd_status write_melody(const char *path, const stemd_result *result, const stemd_input *,
                                 stemd_error *error)
{
    return stemd_melody_write(path, &result->melody, error);
}

/* Printed point by point, because hours of melody make millions of them. */
static stemd_status print_melody(const char *path, FILE *json, stemd_error *error)
{
    stemd_melody melody = {};
    if (stemd_melody_read(path, &melody, error) != STEMD_OK)
        return error->status;
    fputs("{\"melody\":[", json);
    for (size_t i = 0; i < melody.count; i++)
        fprintf(json, "%s{\"seconds\":%.12g,\"hz\":%.12g}", i ? "," : "", melody.points[i].seconds,
                melody.points[i].hz);
    fputs("]}\n", json);
    free(melody.points);
    return STEMD_OK;
}

static bool has_turns(const stemd_result *result)
{
    return result->turns.items != nullptr;
}

const sidecar sidecars[] = {
    {.name = "melody",
     .file = "melody.csv",
     .media_type = "text/csv",
     .fallback_file = "melody-used.csv",
     .json_file = "melody.json",
     .url_key = "csv_url",
     .hint = "method=imm tracks one",
     .is_in = has_melody,
     .write = write_melody,
     .print_json = print_melody},
    {.name = "turns",
     .file = "turns.rttm",
     .media_type = "text/plain",
     .fallback_file = "turns-found.rttm",
     .json_file = "turns.json",
     .url_key = "rttm_url",
     .hint = "only a job whose stems are talkers has them",
     .is_in = has_turns,
     .write = rttm_write,
     .print_json = rttm_print_json},
    {},
};

const sidecar *sidecar_find(const char *name)
{
    for (const sidecar *kind = sidecars; kind->name; kind++)
        if (strcmp(name, kind->name) == 0 || strcmp(name, kind->file) == 0)
            return kind;
    return nullptr;
}

bool sidecar_is_json_form(const char *file)
{
    for (const sidecar *kind = sidecars; kind->name; kind++)
        if (strcmp(file, kind->json_file) == 0)
            return true;
    return false;
}

json_t *outputs_list(const json_t *result)
{
    json_t *list = json_copy(json_object_get(result, "stems"));
    for (const sidecar *kind = sidecars; kind->name; kind++)
        if (json_object_get(result, kind->name))
            json_array_append(list, json_object_get(result, kind->name));
    return list;
}
