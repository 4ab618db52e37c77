/* Small things that all of core uses: errors, memory, and seeded random numbers. */
#ifndef SD_BASE_H
#define SD_BASE_H

#include "stemd.h"

#include <assert.h>

#define SD_COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define SD_MIN(a, b) ((a) < (b) ? (a) : (b))
#define SD_MAX(a, b) ((a) > (b) ? (a) : (b))

/* Returns a failed status to the caller. Use it only where there is nothing to free. */
#define SD_TRY(call)                                                                               \
    do {                                                                                           \
        stemd_status tried = (call);                                                               \
        if (tried != STEMD_OK)                                                                     \
            return tried;                                                                          \
    } while (0)

static inline stemd_status sd_out_of_memory(stemd_error *error)
{
    stemd_fail(error, STEMD_ERR_MEMORY, "out of memory");
    return STEMD_ERR_MEMORY;
}

/* STEMD_ERR_IO for a system call that set errno: the message, a colon, and errno's own text. */
[[gnu::format(printf, 2, 3)]] stemd_status sd_fail_errno(stemd_error *error, const char *format,
                                                         ...);

/* Adds a warning unless one with that code is there already. */
[[gnu::format(printf, 3, 4)]] void sd_warn(stemd_warnings *warnings, const char *code,
                                           const char *format, ...);

/* For what may be true of several files: adds to the message of that code, unless it says so
 * already or is full. */
[[gnu::format(printf, 3, 4)]] void sd_warn_more(stemd_warnings *warnings, const char *code,
                                                const char *format, ...);

/* A bit for each of the first `count`, from 1 to 32. */
static inline uint32_t sd_all_of(int count)
{
    return UINT32_MAX >> (32 - count);
}

/* Floats in the widest vector. Rows that kernels work on are padded to a multiple of it. */
enum { SD_LANES = 16 };

static inline size_t sd_padded(size_t count)
{
    return (count + SD_LANES - 1) / SD_LANES * SD_LANES;
}

/* Owns many allocations, to be freed in one step. Zero-initialise; use from one thread.
 * `failed` stays set after any allocation fails, so that a run of them needs one check. */
typedef struct {
    struct sd_arena_block *newest;
    bool failed;
} sd_arena;

/* Zeroed memory on a 64-byte boundary, or nullptr. */
void *sd_arena_alloc(sd_arena *arena, size_t count, size_t size);
/* The same for floats that the caller sets before reading them, which spares one thread a pass over
 * them all. */
float *sd_arena_buffer(sd_arena *arena, size_t count);
void sd_arena_free(sd_arena *arena);

static inline float *sd_arena_floats(sd_arena *arena, size_t count)
{
    return sd_arena_alloc(arena, count, sizeof(float));
}

/* SplitMix64. Any value is a good seed. */
typedef struct {
    uint64_t state;
} sd_random;

uint64_t sd_random_bits(sd_random *random);
double sd_random_uniform(sd_random *random, double low, double high);
size_t sd_random_below(sd_random *random, size_t bound);
double sd_random_normal(sd_random *random);

static inline bool sd_random_chance(sd_random *random, double chance)
{
    return sd_random_uniform(random, 0, 1) < chance;
}

/* Says whether a candidate replaces the choice so far; over a list, that picks by weight. */
static inline bool sd_random_picks(sd_random *random, double weight, double *total)
{
    *total += weight;
    return sd_random_chance(random, weight / *total);
}

/* Monotonic time. */
double sd_seconds();

/* The position of `item` in a comma-separated list, or -1. */
int sd_list_find(const char *list, const char *item);
/* Copies the next item, without the blanks around it, and steps past it; false at the end. */
bool sd_list_next(const char **list, char *item, size_t size);

typedef struct {
    int count, items[64]; /* from 0 */
} sd_numbers;

/* Whether the option is set to `value`, or has that as its fixed default. */
bool sd_option_is(const stemd_options *options, stemd_option option, const char *value);

/* An option such as 1,2,5-8, which counts from 1 to `most`, at most 64. Empty if it is not set. */
stemd_status sd_option_numbers(const stemd_options *options, stemd_option option, int most,
                               sd_numbers *numbers, stemd_error *error);

#endif
