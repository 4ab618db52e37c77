/* A finished job's files: stems, sidecars, and the ZIP of them all. */
#include "server/jobs/outputs.h"
#include "api/archive.h"
#include "api/download.h"
#include "api/headers.h"
#include "api/routes.h"

static bool has_result(request *self)
{
    return self->job->status == JOB_SUCCEEDED ||
           fail_as(&self->problem, FAIL_NO_RESULT, "the job's status is %s, so it has no result",
                   job_status_name(self->job->status));
}

/* "<input without its extension> - <suffix>"; `input` may be nullptr for the job's first file. */
static char *download_name(const request *self, const char *input, const char *suffix)
{
    input = input ? input : self->job->request.files[0];
    const char *dot = strrchr(input, '.');
    int length = (int)(dot && dot != input ? (size_t)(dot - input) : strlen(input));
    return g_strdup_printf("%.*s - %s", length, input, suffix);
}

static bool send_file(request *self, const char *name, const char *type, const char *offered_as)
{
    const stored_file *file = job_find_file(self->job, name);
    if (!file)
        return fail_as(&self->problem, FAIL_NOT_FOUND, "this job has no %s", name);
    content *body = content_new(self);
    content_add_file(body, file);
    return reply_download(self, body, type, offered_as);
}

static bool is_named_after_input(const job_record *job)
{
    return g_strcmp0(json_text_at(json_object_get(job->result, "options"), "naming"), "input") == 0;
}

bool get_stem(request *self)
{
    if (!has_result(self))
        return false;
    g_autoptr(GString) names = g_string_new(nullptr);
    size_t index;
    const json_t *stem;
    json_array_foreach (json_object_get(self->job->result, "stems"), index, stem) {
        const char *name = json_text_at(stem, "name"), *file = json_text_at(stem, "file");
        bool by_alias = g_strcmp0(self->name, json_text_at(stem, "alias")) == 0;
        if (by_alias || strcmp(self->name, name) == 0 || strcmp(self->name, file) == 0) {
            g_autofree char *plain =
                g_strconcat(by_alias ? self->name : name, strrchr(file, '.'), nullptr);
            g_autofree char *offered_as =
                is_named_after_input(self->job)
                    ? g_strdup(file)
                    : download_name(self, json_text_at(stem, "input"), plain);
            return send_file(self, file, header_type_of(file), offered_as);
        }
        g_string_append_printf(names, "%s%s", index ? ", " : "", name);
    }
    return fail_as(&self->problem, FAIL_NOT_FOUND, "no such stem; this job has %s", names->str);
}

char *archive_name(const request *self)
{
    return download_name(self, nullptr, "stems.zip");
}

bool get_archive(request *self)
{
    g_autofree char *offered_as = archive_name(self);
    return has_result(self) &&
           reply_download(self, archive_whole(self), "application/zip", offered_as);
}

bool get_sidecar(request *self)
{
    if (!has_result(self))
        return false;
    const sidecar *kind = sidecar_find(self->name);
    if (!json_object_get(self->job->result, kind->name))
        return fail_as(&self->problem, FAIL_NOT_FOUND, "this job has no %s; %s", kind->name,
                       kind->hint);
    if (strcmp(self->name, kind->file) != 0 &&
        !header_is(request_header(self, "Accept"), kind->media_type))
        return send_file(self, kind->json_file, "application/json", nullptr);
    g_autofree char *offered_as = download_name(self, nullptr, kind->file);
    return send_file(self, kind->file, kind->media_type, offered_as);
}
