#include "server/jobs/separation.h"

#include <glib.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "server/jobs/outputs.h"
#include "server/jobs/result.h"
#include "server/support/system.h"

static bool same_file(const char *first, const char *second)
{
    struct stat a, b;
    return stat(first, &a) == 0 && stat(second, &b) == 0 && a.st_dev == b.st_dev &&
           a.st_ino == b.st_ino;
}

static bool is_input(const separation *job, const char *file)
{
    g_autofree char *path = g_build_filename(job->folder, file, nullptr);
    for (size_t i = 0; i < job->input_count; i++)
        if (same_file(path, job->inputs[i].path))
            return true;
    return job->melody_path && same_file(path, job->melody_path);
}

static stemd_status check_writable(const separation *job, const char *file, stemd_error *error)
{
    g_autofree char *path = g_build_filename(job->folder, file, nullptr);
    struct stat facts;
    if (is_input(job, file))
        return stemd_fail(
            error, STEMD_ERR_OPTION,
            "%s in %s is an input and would be overwritten; choose another output folder", file,
            job->folder);
    if (job->replaceable && !json_object_get(job->replaceable, file) && lstat(path, &facts) == 0)
        return stemd_fail(error, STEMD_ERR_OPTION,
                          "%s in %s is not from the last run there; choose another output folder, "
                          "or add --force to replace it",
                          file, job->folder);
    return STEMD_OK;
}

static const char *sidecar_file(const separation *job, const sidecar *kind)
{
    return check_writable(job, kind->file, &(stemd_error){}) == STEMD_OK ? kind->file
                                                                         : kind->fallback_file;
}

/* The stems' names are known only once the writer begins, so the check wraps that one call. */
static struct {
    const separation *job;
    stemd_status (*begin)(void *state, stemd_layout *layout, stemd_error *error);
} guarded;

static stemd_status begin_unless_overwriting(void *state, stemd_layout *layout, stemd_error *error)
{
    stemd_status status = guarded.begin(state, layout, error);
    for (int i = 0; i < layout->count && status == STEMD_OK; i++)
        status = check_writable(guarded.job, layout->stems[i].file, error);
    for (const sidecar *kind = sidecars; kind->name && status == STEMD_OK; kind++)
        status = check_writable(guarded.job, sidecar_file(guarded.job, kind), error);
    return status == STEMD_OK ? check_writable(guarded.job, RESULT_FILE, error) : status;
}

static stemd_status open_writer(const separation *job, stemd_writer *writer, stemd_error *error)
{
    stemd_status status = stemd_writer_open(job->folder, &job->options, writer, error);
    if (status == STEMD_OK && job->will_sync)
        stemd_writer_expect_sync(writer);
    guarded.job = job;
    guarded.begin = writer->begin;
    writer->begin = begin_unless_overwriting;
    return status;
}

stemd_status separation_open(separation *job, stemd_error *error)
{
    stemd_status status = STEMD_OK;
    if (job->melody_path) {
        status = stemd_melody_read(job->melody_path, &job->melody, error);
        job->runtime.melody = &job->melody;
    }
    if (status == STEMD_OK)
        status = stemd_options_check(&job->options, &job->runtime, error);
    if (status == STEMD_OK)
        status = stemd_reader_open_with(job->inputs, job->input_count, &job->limits, &job->options,
                                        &job->reader, error);
    return status;
}

size_t separation_memory(const separation *job)
{
    const stemd_reader *reader = &job->reader;
    return stemd_memory_estimate(&job->options, reader->rate, reader->channels,
                                 reader->expected_frames) +
           stemd_model_memory(&job->options, &job->runtime);
}

void separation_close(separation *job)
{
    stemd_reader_close(&job->reader);
    g_clear_pointer(&job->melody.points, free);
}

static stemd_status save_json(const char *folder, const json_t *view, stemd_error *error)
{
    g_autofree char *path = g_build_filename(folder, RESULT_FILE, nullptr);
    g_autofree char *text = json_dumps(view, JSON_PRETTY);
    if (!text)
        return stemd_fail(error, STEMD_ERR_MEMORY, "out of memory");
    g_autofree char *content = g_strconcat(text, "\n", nullptr);
    g_autoptr(GError) failure = nullptr;
    if (!g_file_set_contents_full(
            path, content, -1, G_FILE_SET_CONTENTS_CONSISTENT | G_FILE_SET_CONTENTS_ONLY_EXISTING,
            0666, &failure))
        return stemd_fail(error, STEMD_ERR_IO, "%s", failure->message);
    return STEMD_OK;
}

static stemd_status save_result(const separation *job, const stemd_result *result, json_t **view,
                                stemd_error *error)
{
    json_auto_t *sidecar_files = json_object();
    for (const sidecar *kind = sidecars; kind->name; kind++) {
        if (!kind->is_in(result))
            continue;
        const char *file = sidecar_file(job, kind);
        g_autofree char *path = g_build_filename(job->folder, file, nullptr);
        if (kind->write(path, result, job->inputs, error) != STEMD_OK)
            return error->status;
        json_object_set_new(sidecar_files, kind->name, json_pack("{s:s}", "file", file));
    }
    json_auto_t *made = result_to_json(result, job->inputs, job->input_count, sidecar_files);
    stemd_status status = save_json(job->folder, made, error);
    if (status == STEMD_OK)
        *view = json_incref(made);
    return status;
}

stemd_status separation_run(separation *job, json_t **result, stemd_error *error)
{
    stemd_reader *reader = &job->reader;
    system_keep_heap(separation_memory(job));
    stemd_writer writer = {};
    stemd_result *outcome = nullptr;
    stemd_status status = open_writer(job, &writer, error);
    if (status == STEMD_OK)
        status = stemd_separate(reader, &writer, &job->options, &job->runtime, &outcome, error);
    if (status == STEMD_OK) {
        status = save_result(job, outcome, result, error);
        stemd_result_destroy(outcome);
    }
    stemd_writer_close(&writer);
    return status;
}
