#include "api/archive.h"

#include "api/zip.h"
#include "server/jobs/outputs.h"
#include "server/jobs/result.h"

static zip_entry entry_for(const request *self, const stored_file *file)
{
    return (zip_entry){.name = file->name,
                       .size = file->size,
                       .crc = file->crc,
                       .modified = self->job->created_ms / 1000};
}

/* `first` is an entry that `zip` already has, or nullptr. */
static content *finish(request *self, content *zip, const zip_entry *first)
{
    g_autoptr(GArray) entries = g_array_new(FALSE, FALSE, sizeof(zip_entry));
    g_array_append_vals(entries, first, first != nullptr);
    for (size_t i = 0; i < self->job->file_count; i++) {
        const stored_file *file = &self->job->files[i];
        if (sidecar_is_json_form(file->name) || (first && strcmp(file->name, first->name) == 0))
            continue;
        zip_entry entry = entry_for(self, file);
        g_array_append_val(entries, entry);
        content_add_bytes(zip, zip_header(&entry));
        content_add_file(zip, file);
    }
    content_add_bytes(zip, zip_directory(&g_array_index(entries, zip_entry, 0), entries->len));
    return zip;
}

content *archive_whole(request *self)
{
    return finish(self, content_new(self), nullptr);
}

static void append_and_free(GString *out, GString *bytes)
{
    g_string_append_len(out, bytes->str, (gssize)bytes->len);
    g_string_free(bytes, TRUE);
}

void archive_add_opening(const request *self, GString *out)
{
    zip_entry entry = entry_for(self, &(stored_file){.name = RESULT_FILE});
    entry.in_blocks = true;
    append_and_free(out, zip_header(&entry));
}

void archive_add_filler(GString *out)
{
    append_and_free(out, zip_block_header(0));
}

content *archive_rest(request *self, uint64_t fillers)
{
    const stored_file *file = job_find_file(self->job, RESULT_FILE);
    zip_entry entry = entry_for(self, file);
    entry.in_blocks = true;
    entry.block_count = fillers;
    content *zip = content_new(self);
    for (int64_t offset = 0; offset < file->size; offset += ZIP_BLOCK_BYTES, entry.block_count++) {
        int64_t size = MIN(file->size - offset, ZIP_BLOCK_BYTES);
        content_add_bytes(zip, zip_block_header((size_t)size));
        content_add_part(zip, file, offset, size);
    }
    content_add_bytes(zip, zip_descriptor(&entry));
    return finish(self, zip, &entry);
}
