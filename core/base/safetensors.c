#include "core/base/safetensors.h"

#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "tensors are read in place");

enum { MAX_HEADER = 1 << 20 };

stemd_status sd_safetensors_parse(sd_safetensors *file, const void *bytes, size_t size,
                                  stemd_error *error)
{
    uint64_t length = UINT64_MAX;
    *file = (sd_safetensors){};
    if (size >= sizeof length)
        memcpy(&length, bytes, sizeof length);
    if (length > MAX_HEADER || length > size - sizeof length)
        return stemd_fail(error, STEMD_ERR_MODEL, "not a safetensors file, or cut short");
    const char *header = (const char *)bytes + sizeof length;
    *file = (sd_safetensors){.header = json_loadb(header, length, JSON_REJECT_DUPLICATES, nullptr),
                             .data = header + length,
                             .size = size - sizeof length - length};
    return file->header ? STEMD_OK : stemd_fail(error, STEMD_ERR_MODEL, "its header is damaged");
}

stemd_status sd_safetensors_open(sd_safetensors *file, const char *path, stemd_error *error)
{
    struct stat facts;
    *file = (sd_safetensors){};
    int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0)
        return stemd_fail(error, STEMD_ERR_MODEL, "%s", strerror(errno));
    size_t size = fstat(descriptor, &facts) == 0 ? facts.st_size : 0;
    void *bytes = size ? mmap(nullptr, size, PROT_READ, MAP_PRIVATE, descriptor, 0) : MAP_FAILED;
    close(descriptor);
    size = bytes == MAP_FAILED ? 0 : size;
    stemd_status status = sd_safetensors_parse(file, bytes, size, error);
    file->mapping = size ? bytes : nullptr;
    file->mapped = size;
    return status;
}

void sd_safetensors_close(sd_safetensors *file)
{
    json_decref(file->header);
    if (file->mapping)
        munmap(file->mapping, file->mapped);
    *file = (sd_safetensors){};
}

void sd_safetensors_evict(const sd_safetensors *file)
{
    if (file->mapping)
        madvise(file->mapping, file->mapped, MADV_DONTNEED);
}

const char *sd_safetensors_text(const sd_safetensors *file, const char *key)
{
    return json_string_value(json_object_get(json_object_get(file->header, "__metadata__"), key));
}

/* IEEE half precision, in a form that vectorises. */
static float from_half(uint16_t half)
{
    enum { MAGNITUDE = 0x7fff, LEAST_NORMAL = 0x400, NOT_FINITE = 0x7c00, BIAS_GAP = 127 - 15 };
    int32_t magnitude = half & MAGNITUDE, bits = (magnitude << 13) + (BIAS_GAP << 23);
    float value;
    memcpy(&value, &bits, sizeof value);
    value = magnitude < LEAST_NORMAL ? (float)magnitude * 0x1p-24F : value;
    value = magnitude >= NOT_FINITE ? INFINITY : value;
    return half > MAGNITUDE ? -value : value;
}

/* False if one is not finite. */
static bool read_values(const char *bytes, bool halves, float *restrict values, size_t count)
{
    if (!halves)
        memcpy(values, bytes, count * sizeof *values);
    for (size_t i = 0; halves && i < count; i++) {
        uint16_t half;
        memcpy(&half, bytes + i * sizeof half, sizeof half);
        values[i] = from_half(half);
    }
    int finite = 1;
    for (size_t i = 0; i < count; i++)
        finite &= fabsf(values[i]) < INFINITY;
    return finite;
}

stemd_status sd_safetensors_read(const sd_safetensors *file, const char *name, const size_t *shape,
                                 float *values, stemd_error *error)
{
    const char *type;
    json_t *stated;
    json_int_t start, end;
    if (json_unpack(json_object_get(file->header, name), "{ss so s[II!]}", "dtype", &type, "shape",
                    &stated, "data_offsets", &start, &end))
        return stemd_fail(error, STEMD_ERR_MODEL, "tensor %s is missing", name);
    bool halves = strcmp(type, "F16") == 0, fits = true;
    if (!halves && strcmp(type, "F32") != 0)
        return stemd_fail(error, STEMD_ERR_MODEL,
                          "tensor %s is %.8s, and only F16 and F32 are read", name, type);
    char wanted[96] = "";
    size_t count = 1, rank = 0;
    for (int length = 0; shape[rank]; count *= shape[rank++]) {
        fits &= (size_t)json_integer_value(json_array_get(stated, rank)) == shape[rank];
        length +=
            snprintf(wanted + length, sizeof wanted - length, rank ? " x %zu" : "%zu", shape[rank]);
    }
    if (!fits || json_array_size(stated) != rank || start < 0 || end < start ||
        (size_t)(end - start) != count * (halves ? sizeof(uint16_t) : sizeof(float)))
        return stemd_fail(error, STEMD_ERR_MODEL, "tensor %s is not %s values", name, wanted);
    if ((size_t)end > file->size)
        return stemd_fail(error, STEMD_ERR_MODEL, "the file is cut short");
    if (values && !read_values(file->data + start, halves, values, count))
        return stemd_fail(error, STEMD_ERR_MODEL, "tensor %s is damaged: it is not finite", name);
    return STEMD_OK;
}
