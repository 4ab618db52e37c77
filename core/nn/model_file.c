/* Models as safetensors files. docs/training.md lists the header's fields. */
#include "core/nn/model.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define FORMAT_VERSION "2" /* in 1, the checksum left out the settings */
enum { CHECKSUM_SIZE = 17 };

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
                  settings, "checksum", sum, "step", checkpoint ? step : nullptr);
    int failed = !header;
    for (int i = 0; i < model->tensors.count; i++)
        failed |= describe_tensor(header, &model->tensors.tensors[i]);
    sd_tensor moments = moments_tensor(model);
    if (checkpoint)
        failed |= describe_tensor(header, &moments);
    char *text = failed ? nullptr : json_dumps(header, JSON_COMPACT);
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
    bool saved = file != nullptr;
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

static stemd_status read_tensor(const sd_safetensors *file, const sd_tensor *tensor, float *values,
                                stemd_error *error)
{
    return sd_safetensors_read(file, tensor->name,
                               (const size_t[]){tensor->rows, tensor->columns, 0}, values, error);
}

static stemd_status read_model(sd_safetensors *file, sd_model **model, sd_checkpoint *checkpoint,
                               stemd_error *error)
{
    if (sd_safetensors_text(file, "klass"))
        return sd_demucs_model_create(file, model, error);
    const char *format, *settings_text = "", *stated_sum = "", *step = "0";
    if (json_unpack(file->header, "{s{ss s?s s?s s?s}}", "__metadata__", "stemd_format", &format,
                    "model", &settings_text, "checksum", &stated_sum, "step", &step))
        return stemd_fail(error, STEMD_ERR_MODEL,
                          "not a stemd or Demucs model, or its header is damaged");
    bool is_first = strcmp(format, "1") == 0;
    if (!is_first && strcmp(format, FORMAT_VERSION) != 0)
        return stemd_fail(error, STEMD_ERR_MODEL,
                          "the file has model format %.16s; this stemd reads 1 and " FORMAT_VERSION,
                          format);
    json_t *settings = json_loads(settings_text, JSON_REJECT_DUPLICATES, nullptr);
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
    checkpoint->step = (int)strtol(step, nullptr, 10);
    checkpoint->moments = sd_arena_floats(&(*model)->arena, 2 * (*model)->info.weights);
    if (!checkpoint->moments)
        return sd_out_of_memory(error);
    return read_tensor(file, &moments, checkpoint->moments, error);
}

static stemd_status finish(stemd_status status, sd_safetensors *file, sd_model **model)
{
    sd_safetensors_close(file);
    if (status) {
        sd_model_destroy(*model);
        *model = nullptr;
    }
    return status;
}

stemd_status sd_model_parse(const void *bytes, size_t size, sd_model **model,
                            sd_checkpoint *checkpoint, stemd_error *error)
{
    sd_safetensors file;
    *model = nullptr;
    stemd_status status = sd_safetensors_parse(&file, bytes, size, error);
    return finish(status ? status : read_model(&file, model, checkpoint, error), &file, model);
}

stemd_status sd_model_load(const char *path, sd_model **model, sd_checkpoint *checkpoint,
                           stemd_error *error)
{
    struct stat facts;
    sd_safetensors file = {};
    stemd_error cause;
    stemd_status status;
    *model = nullptr;
    if (stat(path, &facts) == 0 && S_ISDIR(facts.st_mode))
        status = sd_demucs_bag_load(path, model, &cause);
    else if (!(status = sd_safetensors_open(&file, path, &cause)))
        status = read_model(&file, model, checkpoint, &cause);
    /* Only the last part of the path: an HTTP client should not learn the server's folders. */
    return finish(status, &file, model)
               ? stemd_fail(error, status, "model %s: %s", basename(path), cause.message)
               : STEMD_OK;
}
