#include "core/base/base.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>

const char *stemd_status_code(stemd_status status)
{
    static const char *const codes[] = {
        [STEMD_OK] = "ok",
        [STEMD_ERR_OPTION] = "invalid_option",
        [STEMD_ERR_INPUT] = "invalid_input",
        [STEMD_ERR_LIMIT] = "limit_exceeded",
        [STEMD_ERR_UNSUITABLE] = "unsuitable_audio",
        [STEMD_ERR_MODEL] = "invalid_model",
        [STEMD_ERR_IO] = "io_error",
        [STEMD_ERR_MEMORY] = "out_of_memory",
        [STEMD_ERR_CANCELLED] = "cancelled",
    };
    return codes[status];
}

stemd_status stemd_fail(stemd_error *error, stemd_status status, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error->message, sizeof error->message, format, arguments);
    va_end(arguments);
    error->status = status;
    return status;
}

void sd_warn(stemd_warnings *warnings, const char *code, const char *format, ...)
{
    for (int i = 0; i < warnings->count; i++)
        if (strcmp(warnings->items[i].code, code) == 0)
            return;
    if (warnings->count == (int)SD_COUNT(warnings->items))
        return;
    stemd_warning *warning = &warnings->items[warnings->count++];
    snprintf(warning->code, sizeof warning->code, "%s", code);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(warning->message, sizeof warning->message, format, arguments);
    va_end(arguments);
}

enum { ALIGNMENT = SD_LANES * sizeof(float), PAGE = 4096, HUGE_PAGE = 2 << 20 };

struct sd_arena_block {
    struct sd_arena_block *older;
};

static char *align_up(void *pointer, size_t boundary)
{
    return (char *)pointer + (-(uintptr_t)pointer & (boundary - 1));
}

void *sd_arena_alloc(sd_arena *arena, size_t count, size_t size)
{
    size_t bytes;
    struct sd_arena_block *block = NULL;
    if (!__builtin_mul_overflow(count, size, &bytes) && bytes < SIZE_MAX / 2)
        block = calloc(1, sizeof *block + ALIGNMENT + bytes);
    if (!block) {
        arena->failed = true;
        return NULL;
    }
    block->older = arena->newest;
    arena->newest = block;
    /* Faulting a spectrogram in 4 kB at a time costs more than computing it. */
    if (bytes >= 2 * HUGE_PAGE)
        madvise(align_up(block, PAGE), bytes - PAGE, MADV_HUGEPAGE);
    return align_up(block + 1, ALIGNMENT);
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

uint64_t sd_random_bits(sd_random *random)
{
    uint64_t bits = random->state += 0x9e3779b97f4a7c15U;
    bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9U;
    bits = (bits ^ (bits >> 27)) * 0x94d049bb133111ebU;
    return bits ^ (bits >> 31);
}

double sd_random_uniform(sd_random *random, double low, double high)
{
    return low + (high - low) * (double)(sd_random_bits(random) >> 11) * 0x1p-53;
}

size_t sd_random_below(sd_random *random, size_t bound)
{
    return bound ? sd_random_bits(random) % bound : 0;
}

double sd_random_normal(sd_random *random)
{
    double radius = sqrt(-2 * log(1 - sd_random_uniform(random, 0, 1)));
    return radius * cos(sd_random_uniform(random, 0, 2 * M_PI));
}

double sd_seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

bool sd_list_next(const char **list, char *item, size_t size)
{
    const char *start = *list + strspn(*list, ", \t");
    size_t length = strcspn(start, ",");
    *list = start + length;
    while (length && (start[length - 1] == ' ' || start[length - 1] == '\t'))
        length--;
    snprintf(item, size, "%.*s", (int)length, start);
    return length > 0;
}

int sd_list_find(const char *list, const char *item)
{
    char candidate[2 * STEMD_NAME_SIZE];
    for (int index = 0; sd_list_next(&list, candidate, sizeof candidate); index++)
        if (strcmp(candidate, item) == 0)
            return index;
    return -1;
}
