#include "server/jobs/rttm.h"

#include <glib.h>
#include <string.h>

/* Blanks part the fields, so the file's name keeps only what every reader takes for one word. */
static char *recording_id(const stemd_input *input)
{
    char *id = g_path_get_basename(input->name ? input->name : input->path);
    char *dot = strrchr(id, '.');
    if (dot && dot > id)
        *dot = '\0';
    return g_strcanon(id, G_CSET_A_2_Z G_CSET_a_2_z G_CSET_DIGITS "-.", '_');
}

stemd_status rttm_write(const char *path, const stemd_result *result,
                        const stemd_input *first_input, stemd_error *error)
{
    g_autofree char *id = recording_id(first_input);
    g_autoptr(GString) text = g_string_new(nullptr);
    for (size_t i = 0; i < result->turns.count; i++) {
        const stemd_turn *turn = &result->turns.items[i];
        g_string_append_printf(text, "SPEAKER %s 1 %.3f %.3f <NA> <NA> %s <NA> <NA>\n", id,
                               turn->start, turn->end - turn->start,
                               result->layout.stems[turn->stem].name);
    }
    g_autoptr(GError) failure = nullptr;
    if (!g_file_set_contents_full(
            path, text->str, (gssize)text->len,
            G_FILE_SET_CONTENTS_CONSISTENT | G_FILE_SET_CONTENTS_ONLY_EXISTING, 0666, &failure))
        return stemd_fail(error, STEMD_ERR_IO, "%s", failure->message);
    return STEMD_OK;
}

stemd_status rttm_print_json(const char *path, FILE *json, stemd_error *error)
{
    enum { START = 3, DURATION = 4, SPEAKER = 7 };
    g_autofree char *text = nullptr;
    g_autoptr(GError) failure = nullptr;
    if (!g_file_get_contents(path, &text, nullptr, &failure))
        return stemd_fail(error, STEMD_ERR_IO, "%s", failure->message);
    g_auto(GStrv) lines = g_strsplit(text, "\n", -1);
    fputs("{\"turns\":[", json);
    for (char **line = lines; *line && **line; line++) {
        g_auto(GStrv) fields = g_strsplit(*line, " ", -1);
        double start = g_ascii_strtod(fields[START], nullptr);
        fprintf(json, "%s{\"speaker\":\"%s\",\"start\":%.3f,\"end\":%.3f}", line > lines ? "," : "",
                fields[SPEAKER], start, start + g_ascii_strtod(fields[DURATION], nullptr));
    }
    fputs("]}\n", json);
    return STEMD_OK;
}
