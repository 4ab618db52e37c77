/* Models as safetensors files: an 8-byte length, a JSON header, then raw little-endian floats.
 * docs/training.md lists the header's fields. */
#include "core/nn/model.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "model files are read in place");

#define FORMAT_VERSION "2" /* in 1, the checksum left out the settings */
enum { MAX_HEADER = 1 << 20, CHECKSUM_SIZE = 17 };

/* FNV-1a over the settings' bytes and the weights as 32-bit words, since safetensors itself would
 * not notice a change in either. */
static void checksum(const sd_model *model, const char *settings, char text[CHECKSUM_SIZE])
{
    const uint64_t prime = 0x100000001b3U;
    uint64_t hash = 0xcbf29ce484222325U;
    for (; *settings; settings++)
        hash = (hash ^ (uint8_t)*settings) * prime;
    for (size_t i = 0; i < model->info.weights; i++) {
        uint32_t word;
        memcpy(&word, &model->weights[i], sizeof word);
        hash = (hash ^ word) * prime;
    }
    snprintf(text, CHECKSUM_SIZE, "%016" PRIx64, hash);
}

static sd_tensor moments_tensor(const sd_model *model)
{
    return (sd_tensor){.name = "optimiser.moments",
                       .rows = 2,
                       .columns = model->info.weights,
                       .offset = model->info.weights,
                       .start_gain = 0};
}

static int describe_tensor(json_t *header, const sd_tensor *tensor)
{
    json_int_t start = (json_int_t)(tensor->offset * sizeof(float));
    json_int_t rows = (json_int_t)tensor->rows, columns = (json_int_t)tensor->columns;
    return json_object_set_new(header, tensor->name,
                               json_pack("{ss s[II] s[II]}", "dtype", "F32", "shape", rows, columns,
                                         "data_offsets", start,
                                         start + rows * columns * (json_int_t)sizeof(float)));
}

static char *header_text(const sd_model *model, const sd_checkpoint *checkpoint)
{
    char sum[CHECKSUM_SIZE], step[16];
    snprintf(step, sizeof step, "%d", checkpoint ? checkpoint->step : 0);
    char *settings = json_dumps(model->settings, JSON_COMPACT);
    checksum(model, settings ? settings : "", sum);
    json_t *header =
        json_pack("{s{ss ss ss ss*}}", "__metadata__", "stemd_format", FORMAT_VERSION, "model",
                  settings, "checksum", sum, "step", checkpoint ? step : NULL);
    int failed = !header;
    for (int i = 0; i < model->tensors.count; i++)
        failed |= describe_tensor(header, &model->tensors.tensors[i]);
    sd_tensor moments = moments_tensor(model);
    if (checkpoint)
        failed |= describe_tensor(header, &moments);
    char *text = failed ? NULL : json_dumps(header, JSON_COMPACT);
    json_decref(header);
    free(settings);
    return text;
}

stemd_status sd_model_save(const sd_model *model, const sd_checkpoint *checkpoint, const char *path,
                           stemd_error *error)
{
    char *header = header_text(model, checkpoint), partial[PATH_MAX];
    if (!header)
        return sd_out_of_memory(error);
    uint64_t length = (strlen(header) + 7) / 8 * 8;
    snprintf(partial, sizeof partial, "%s.partial", path);
    FILE *file = fopen(partial, "wbe");
    bool saved = file != NULL;
    if (file) {
        fwrite(&length, sizeof length, 1, file);
        fprintf(file, "%-*s", (int)length, header);
        fwrite(model->weights, sizeof(float), model->info.weights, file);
        if (checkpoint)
            fwrite(checkpoint->moments, sizeof(float), 2 * model->info.weights, file);
        saved = fflush(file) == 0 && !ferror(file) && fsync(fileno(file)) == 0;
        saved = fclose(file) == 0 && saved && rename(partial, path) == 0;
    }
    if (!saved) {
        sd_fail_errno(error, "cannot write %s", path);
        unlink(partial);
    }
    free(header);
    return saved ? STEMD_OK : STEMD_ERR_IO;
}

typedef struct {
    json_t *header;
    const char *data;
    size_t data_size;
} container;

static stemd_status read_tensor(const container *file, const sd_tensor *tensor, float *values,
                                stemd_error *error)
{
    const char *type;
    json_int_t rows, columns, start, end;
    size_t count = tensor->rows * tensor->columns;
    if (json_unpack(json_object_get(file->header, tensor->name), "{ss s[II!] s[II!]}", "dtype",
                    &type, "shape", &rows, &columns, "data_offsets", &start, &end) ||
        strcmp(type, "F32") != 0 || (size_t)rows != tensor->rows ||
        (size_t)columns != tensor->columns || start < 0 || end < start ||
        (size_t)(end - start) != count * sizeof(float))
        return stemd_fail(error, STEMD_ERR_MODEL, "tensor %s is missing or is not %zu x %zu floats",
                          tensor->name, tensor->rows, tensor->columns);
    if ((size_t)end > file->data_size)
        return stemd_fail(error, STEMD_ERR_MODEL, "the file is cut short");
    memcpy(values, file->data + start, count * sizeof(float));
    int finite = 1;
    for (size_t i = 0; i < count; i++)
        finite &= fabsf(values[i]) < INFINITY;
    return finite ? STEMD_OK
                  : stemd_fail(error, STEMD_ERR_MODEL, "tensor %s is damaged: it is not finite",
                               tensor->name);
}

static stemd_status read_model(const container *file, sd_model **model, sd_checkpoint *checkpoint,
                               stemd_error *error)
{
    const char *format, *settings_text = "", *stated_sum = "", *step = "0";
    if (json_unpack(file->header, "{s{ss s?s s?s s?s}}", "__metadata__", "stemd_format", &format,
                    "model", &settings_text, "checksum", &stated_sum, "step", &step))
        return stemd_fail(error, STEMD_ERR_MODEL, "not a stemd model, or its header is damaged");
    bool is_first = strcmp(format, "1") == 0;
    if (!is_first && strcmp(format, FORMAT_VERSION) != 0)
        return stemd_fail(error, STEMD_ERR_MODEL,
                          "the file has model format %.16s; this stemd reads 1 and " FORMAT_VERSION,
                          format);
    json_t *settings = json_loads(settings_text, JSON_REJECT_DUPLICATES, NULL);
    stemd_status status = sd_model_create(settings, model, error);
    json_decref(settings);
    SD_TRY(status);

    for (int i = 0; i < (*model)->tensors.count; i++) {
        const sd_tensor *tensor = &(*model)->tensors.tensors[i];
        SD_TRY(read_tensor(file, tensor, (*model)->weights + tensor->offset, error));
    }
    char sum[CHECKSUM_SIZE];
    checksum(*model, is_first ? "" : settings_text, sum);
    if (strcmp(sum, stated_sum) != 0)
        return stemd_fail(error, STEMD_ERR_MODEL,
                          "the weights or settings are damaged: wrong checksum");
    if (!checkpoint)
        return STEMD_OK;
    sd_tensor moments = moments_tensor(*model);
    checkpoint->step = (int)strtol(step, NULL, 10);
    checkpoint->moments = sd_arena_floats(&(*model)->arena, 2 * (*model)->info.weights);
    if (!checkpoint->moments)
        return sd_out_of_memory(error);
    return read_tensor(file, &moments, checkpoint->moments, error);
}

stemd_status sd_model_parse(const void *bytes, size_t size, sd_model **model,
                            sd_checkpoint *checkpoint, stemd_error *error)
{
    uint64_t length = UINT64_MAX;
    *model = NULL;
    if (size >= sizeof length)
        memcpy(&length, bytes, sizeof length);
    if (length > MAX_HEADER || length > size - sizeof length)
        return stemd_fail(error, STEMD_ERR_MODEL, "not a safetensors file, or cut short");
    const char *header = (const char *)bytes + sizeof length;
    container file = {.header = json_loadb(header, length, JSON_REJECT_DUPLICATES, NULL),
                      .data = header + length,
                      .data_size = size - sizeof length - length};
    stemd_status status = read_model(&file, model, checkpoint, error);
    json_decref(file.header);
    if (status) {
        sd_model_destroy(*model);
        *model = NULL;
    }
    return status;
}

stemd_status sd_model_load(const char *path, sd_model **model, sd_checkpoint *checkpoint,
                           stemd_error *error)
{
    struct stat facts;
    stemd_error cause;
    *model = NULL;
    int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0 || fstat(file, &facts) != 0) {
        stemd_fail(&cause, STEMD_ERR_MODEL, "%s", strerror(errno));
    } else {
        void *bytes = mmap(NULL, facts.st_size, PROT_READ, MAP_PRIVATE, file, 0);
        size_t size = bytes == MAP_FAILED ? 0 : facts.st_size;
        cause.status = sd_model_parse(bytes, size, model, checkpoint, &cause);
        if (size)
            munmap(bytes, size);
    }
    if (file >= 0)
        close(file);
    /* Only the last part of the path: an HTTP client should not learn the server's folders. */
    return cause.status
               ? stemd_fail(error, cause.status, "model %s: %s", basename(path), cause.message)
               : STEMD_OK;
}
