/* What the libFuzzer targets share. */
#ifndef TESTS_FUZZ_H
#define TESTS_FUZZ_H

#include <assert.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

typedef struct {
    int descriptor;
    char path[32];
} fuzz_file;

/* An in-memory file that holds the input until the next call. */
static inline const fuzz_file *fuzz_as_file(const uint8_t *data, size_t size)
{
    static fuzz_file file;
    if (!file.path[0]) {
        file.descriptor = memfd_create("input", MFD_CLOEXEC);
        snprintf(file.path, sizeof file.path, "/proc/self/fd/%d", file.descriptor);
    }
    if (ftruncate(file.descriptor, (off_t)size) != 0 ||
        pwrite(file.descriptor, data, size, 0) != (ssize_t)size)
        __builtin_trap();
    return &file;
}

#endif
