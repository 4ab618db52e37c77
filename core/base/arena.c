#include "core/base/base.h"

#include <stdckdint.h>
#include <stdlib.h>
#include <sys/mman.h>

enum { ALIGNMENT = SD_LANES * sizeof(float), PAGE = 4096, HUGE_PAGE = 2 << 20 };

struct sd_arena_block {
    struct sd_arena_block *older;
};

static char *align_up(void *pointer, size_t boundary)
{
    return (char *)pointer + (-(uintptr_t)pointer & (boundary - 1));
}

static void *add_block(sd_arena *arena, size_t count, size_t size, bool zeroed)
{
    size_t bytes;
    struct sd_arena_block *block = nullptr;
    if (!ckd_mul(&bytes, count, size) && bytes < SIZE_MAX / 2) {
        size_t whole = sizeof *block + ALIGNMENT + bytes;
        block = zeroed ? calloc(1, whole) : malloc(whole);
    }
    if (!block) {
        arena->failed = true;
        return nullptr;
    }
    block->older = arena->newest;
    arena->newest = block;
    /* Faulting a spectrogram in 4 kB at a time costs more than computing it. */
    if (bytes >= 2 * HUGE_PAGE)
        madvise(align_up(block, PAGE), bytes - PAGE, MADV_HUGEPAGE);
    return align_up(block + 1, ALIGNMENT);
}

void *sd_arena_alloc(sd_arena *arena, size_t count, size_t size)
{
    return add_block(arena, count, size, true);
}

float *sd_arena_buffer(sd_arena *arena, size_t count)
{
    return add_block(arena, count, sizeof(float), false);
}

void sd_arena_free(sd_arena *arena)
{
    while (arena->newest) {
        struct sd_arena_block *block = arena->newest;
        arena->newest = block->older;
        free(block);
    }
    arena->failed = false;
}
