/* Reads safetensors files: an 8-byte length, a JSON header, then raw little-endian tensors. */
#ifndef SD_SAFETENSORS_H
#define SD_SAFETENSORS_H

#include "core/base/base.h"

#include <jansson.h>
#include <string.h>

#define SD_MODEL_EXTENSION ".safetensors"

static inline bool sd_names_model_file(const char *name)
{
    const char *dot = strrchr(name, '.');
    return dot && strcmp(dot, SD_MODEL_EXTENSION) == 0;
}

typedef struct {
    json_t *header;
    const char *data;
    size_t size;   /* of `data` */
    void *mapping; /* nullptr if the bytes are the caller's */
    size_t mapped;
} sd_safetensors;

/* `bytes` must outlive the file. The caller closes it even on failure. */
stemd_status sd_safetensors_parse(sd_safetensors *file, const void *bytes, size_t size,
                                  stemd_error *error);
stemd_status sd_safetensors_open(sd_safetensors *file, const char *path, stemd_error *error);
void sd_safetensors_close(sd_safetensors *file);
/* Gives back the memory that reading took. The tensors can still be read again. */
void sd_safetensors_evict(const sd_safetensors *file);

/* nullptr if the header has no such metadata. */
const char *sd_safetensors_text(const sd_safetensors *file, const char *key);

/* Checks that the tensor has this shape, which ends with 0, and 16- or 32-bit floats. Unless
 * `values` is nullptr, also reads them and checks that they are finite. */
stemd_status sd_safetensors_read(const sd_safetensors *file, const char *name, const size_t *shape,
                                 float *values, stemd_error *error);

#endif
