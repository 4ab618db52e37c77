#include "api/upload.h"

#include <fcntl.h>
#include <libdeflate.h>
#include <unistd.h>

#include "api/fetch.h"
#include "api/fields.h"
#include "api/headers.h"
#include "api/multipart.h"
#include "api/urls.h"
#include "server/jobs/submit.h"
#include "server/support/files.h"

enum { MAX_KEY_LENGTH = 255, MAX_NAME_CHARACTERS = 255, DISK_CHECK_BYTES = 2 << 20 };

typedef struct upload {
    const service *jobs;
    submission job;
    char *folder;
    GStringChunk *file_names; /* holds those of job.request */
    fields fields;
    multipart *form; /* nullptr for a raw body */
    int64_t received, checked;
    bool has_nameless_file;

    /* The part that is arriving. */
    char *name, *file_name;
    int fd; /* opens with a file's first byte */
    GString *text;
} upload;

static bool part_is(const upload *self, const char *name)
{
    return strcmp(self->name, name) == 0;
}

static bool part_is_file(const upload *self)
{
    return part_is(self, "file") || part_is(self, "melody");
}

static bool open_file(upload *self, failure *why)
{
    job_request *asked = &self->job.request;
    size_t index = asked->file_count;
    if (part_is(self, "melody")) {
        if (asked->has_melody)
            return fail_as(why, FAIL_INVALID_OPTION, "melody is given twice");
        asked->has_melody = true;
    } else if (index == STEMD_MAX_CHANNELS) {
        return fail_as(why, FAIL_INVALID_OPTION, "at most %d files, one for each microphone",
                       STEMD_MAX_CHANNELS);
    } else {
        g_autofree char *name =
            g_utf8_make_valid(self->file_name && *self->file_name ? self->file_name : "upload", -1);
        if (g_utf8_strlen(name, -1) > MAX_NAME_CHARACTERS)
            *g_utf8_offset_to_pointer(name, MAX_NAME_CHARACTERS) = '\0';
        asked->files[asked->file_count++] = g_string_chunk_insert(self->file_names, name);
        self->has_nameless_file |= self->form && !self->file_name;
    }
    g_autofree char *path = g_build_filename(self->folder, job_input_name(asked, index), nullptr);
    self->fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    return self->fd >= 0 || fail_errno(why, "save the upload");
}

static bool begin_part(void *context, const char *name, const char *file_name, failure *why)
{
    upload *self = context;
    g_free(self->name);
    g_free(self->file_name);
    self->name = g_strdup(name);
    self->file_name = g_strdup(file_name);
    g_string_truncate(self->text, 0);
    /* Some clients give every field a file name, so that alone does not make one a file. */
    if (part_is_file(self) || fields_set(&self->fields, name, "", 0, why))
        return true;
    return file_name && fail_as(why, FAIL_INVALID_OPTION,
                                "unknown field '%.64s'; audio goes in a field named 'file'", name);
}

static bool take_bytes(void *context, const char *bytes, size_t size, failure *why)
{
    upload *self = context;
    if (!part_is_file(self)) {
        g_string_append_len(self->text, bytes, (gssize)size);
        return fields_check_length(self->name, self->text->len, why);
    }
    if (self->fd < 0 && !open_file(self, why))
        return false;
    self->job.crc = libdeflate_crc32(self->job.crc, bytes, size);
    self->job.bytes += (int64_t)size;
    return write_all(self->fd, bytes, size) || fail_errno(why, "save the upload");
}

static bool end_part(void *context, failure *why)
{
    upload *self = context;
    if (!part_is_file(self))
        return fields_set(&self->fields, self->name, self->text->str, self->text->len, why);
    /* A browser sends a part with no name and no bytes for a file input that was left alone. */
    if (self->fd < 0 && !(self->file_name && *self->file_name))
        return true;
    if (self->fd < 0 && !open_file(self, why))
        return false;
    bool closed = close(self->fd) == 0;
    self->fd = -1;
    return closed || fail_errno(why, "save the upload");
}

static enum MHD_Result take_query_option(void *context, enum MHD_ValueKind, const char *name,
                                         size_t name_length, const char *value, size_t length)
{
    request *self = context;
    if (name_length && strcmp(name, "filename") != 0)
        self->failed =
            !fields_set(&self->upload->fields, name, value ? value : "", length, &self->problem);
    return self->failed ? MHD_NO : MHD_YES;
}

static bool check_size(request *self, double bytes)
{
    double limit = self->api->config->max_upload_mb;
    return bytes <= limit * MEGABYTE ||
           fail_as(&self->problem, FAIL_LIMIT_EXCEEDED,
                   "the upload is larger than the limit of %.10g MB", limit);
}

static bool check_headers(request *self)
{
    const submission *job = &self->upload->job;
    const char *key = job->idempotency_key, *length = request_header(self, "Content-Length");
    if (key && (!*key || strlen(key) > MAX_KEY_LENGTH || !g_str_is_ascii(key)))
        return fail_as(&self->problem, FAIL_MALFORMED_REQUEST,
                       "an Idempotency-Key is 1 to %d ASCII characters", MAX_KEY_LENGTH);
    double bytes = length ? strtod(length, nullptr) : 0;
    return check_size(self, bytes) &&
           submit_check_room(self->api->jobs, job->owner, key, (int64_t)bytes, &self->problem);
}

static bool begin_body(request *self)
{
    upload *body = self->upload;
    const char *type = request_header(self, "Content-Type");
    if (header_is(type, "multipart/form-data")) {
        multipart_handler handler = {
            .context = body, .begin = begin_part, .data = take_bytes, .end = end_part};
        body->form = multipart_open(type, &handler, &self->problem);
        return body->form != nullptr;
    }
    const char *named = request_query(self, "filename");
    g_autofree char *name = named && *named
                                ? g_path_get_basename(named)
                                : header_file_name(request_header(self, "Content-Disposition"));
    return begin_part(body, "file", name, &self->problem);
}

bool upload_begin(request *self)
{
    upload *body = self->upload = g_new0(upload, 1);
    body->jobs = self->api->jobs;
    body->fd = -1;
    body->text = g_string_new(nullptr);
    body->file_names = g_string_chunk_new(MAX_NAME_CHARACTERS);
    fields_init(&body->fields, self->api);
    body->job = (submission){.owner = self->owner.text,
                             .idempotency_key = request_header(self, "Idempotency-Key"),
                             .request.options = body->fields.given};
    MHD_get_connection_values_n(self->connection, MHD_GET_ARGUMENT_KIND, take_query_option, self);
    if (self->failed || !check_headers(self) || !begin_body(self))
        return false;
    body->job.folder = body->folder = service_scratch_folder(body->jobs, &self->problem);
    return body->folder != nullptr;
}

/* The limits hold for the body and what is fetched together. */
static bool count_bytes(request *self, size_t size)
{
    upload *body = self->upload;
    body->received += (int64_t)size;
    if (!check_size(self, (double)body->received))
        return false;
    if (body->received - body->checked > DISK_CHECK_BYTES) {
        body->checked = body->received;
        if (body->fd >= 0 && body->jobs->store->syncs_in_place)
            start_sync(body->fd);
        return submit_check_disk(body->jobs, 0, &self->problem);
    }
    return true;
}

bool upload_feed(request *self, const char *bytes, size_t size)
{
    upload *body = self->upload;
    if (!count_bytes(self, size))
        return false;
    return body->form ? multipart_feed(body->form, bytes, size, &self->problem)
                      : take_bytes(body, bytes, size, &self->problem);
}

static bool take_fetched(request *self, const char *bytes, size_t size)
{
    return count_bytes(self, size) && take_bytes(self->upload, bytes, size, &self->problem);
}

static bool fetch_inputs(void *context, failure *why)
{
    request *self = context;
    upload *body = self->upload;
    bool done = request_may_wait(self);
    for (guint i = 0; done && i < body->fields.urls->len; i++) {
        const char *url = body->fields.urls->pdata[i];
        g_autofree char *name = url_file_name(url);
        done = begin_part(body, "file", *name ? name : "download", why) &&
               fetch_url(self, url, take_fetched) && end_part(body, why);
    }
    return done;
}

static bool end_body(request *self)
{
    upload *body = self->upload;
    submission *job = &body->job;
    bool has_urls = body->fields.urls->len > 0;
    if (body->form ? !multipart_finish(body->form, &self->problem)
                   : (body->received || !has_urls) && !end_part(body, &self->problem))
        return false;
    job->request.webhook = body->fields.webhook;
    job->request.metadata = body->fields.metadata;
    if (has_urls)
        job->remote =
            (remote_audio){.urls = body->fields.urls, .fetch = fetch_inputs, .context = self};
    if (job->request.file_count > 0)
        return !has_urls ||
               fail_as(&self->problem, FAIL_INVALID_OPTION, "give file or url, not both");
    return has_urls || fail_as(&self->problem, FAIL_MISSING_FILE,
                               "no audio; send it as the form field 'file' (curl -F "
                               "file=@song.wav) or as the whole body, or name it in 'url'");
}

bool upload_submit(request *self, bool *repeated)
{
    upload *body = self->upload;
    if (!end_body(self))
        return false;
    self->job = submit_job(self->api->jobs, &body->job, repeated, &self->problem);
    if (!self->job && body->has_nameless_file && self->problem.code == FAIL_INVALID_INPUT)
        g_strlcat(self->problem.message, "; with curl, a file's name needs an @: file=@song.wav",
                  sizeof self->problem.message);
    upload_end(self);
    if (self->job)
        g_strlcpy(self->job_id, self->job->id, sizeof self->job_id);
    return self->job != nullptr;
}

void upload_end(request *self)
{
    upload *body = self->upload;
    if (!body)
        return;
    if (body->fd >= 0)
        close(body->fd);
    if (body->folder)
        remove_tree(body->folder);
    if (body->form)
        multipart_close(body->form);
    fields_clear(&body->fields);
    g_string_chunk_free(body->file_names);
    g_string_free(body->text, TRUE);
    g_free(body->name);
    g_free(body->file_name);
    g_free(body->folder);
    g_free(body);
    self->upload = nullptr;
}
