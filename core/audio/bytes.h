/* Reading and writing the bytes of file headers. */
#ifndef SD_BYTES_H
#define SD_BYTES_H

#include "core/base/base.h"

#include <string.h>

/* An open regular file. All reads name their offset, so that several readers can share it. */
typedef struct {
    int descriptor;
    uint64_t size;
} sd_file;

/* False unless all `count` bytes were there; those that were not become zero. */
bool sd_file_read(const sd_file *file, uint64_t offset, void *bytes, size_t count);

/* False, with errno set, unless all `count` bytes were written. */
bool sd_write_all(int descriptor, const void *bytes, size_t count);

/* Closes a descriptor unless it is -1, which it then becomes. Returns close's result. */
int sd_close(int *descriptor);

static inline uint64_t sd_little_endian(const uint8_t *bytes, int count)
{
    uint64_t value = 0;
    for (int i = count - 1; i >= 0; i--)
        value = value << 8 | bytes[i];
    return value;
}

static inline bool sd_has_tag(const uint8_t *bytes, const char *tag)
{
    return memcmp(bytes, tag, strlen(tag)) == 0;
}

#endif
