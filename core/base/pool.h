/* Runs numbered tasks on a fixed set of threads.
 *
 * Results must not depend on the thread count. So cut work into tasks by the size of the problem
 * alone, let each task write only its own outputs, and add those up afterwards in task order. */
#ifndef SD_POOL_H
#define SD_POOL_H

#include <stddef.h>

typedef struct sd_pool sd_pool;

/* `thread` is below sd_pool_threads, for indexing scratch memory. */
typedef void (*sd_task)(void *context, size_t index, int thread);

/* The calling thread counts as one of `threads`. nullptr when out of memory. */
sd_pool *sd_pool_create(int threads);
void sd_pool_destroy(sd_pool *pool);

/* Here and below, a nullptr pool means the calling thread alone. */
int sd_pool_threads(const sd_pool *pool);

/* Returns when tasks 0..count-1 are done, in any order. Tasks must not call into the same pool.
 * On x86 they run with denormals flushed to zero. */
void sd_pool_run(sd_pool *pool, size_t count, sd_task task, void *context);

/* The usual cut: SD_CHUNKS tasks, each with a run of bins, frames or samples. */
enum { SD_CHUNKS = 16, SD_CHUNK_GRAIN = 4 };

/* The items [*first, *end) of one chunk. *first is a multiple of SD_CHUNK_GRAIN. */
static inline void sd_chunk_range(size_t items, size_t chunk, size_t *first, size_t *end)
{
    size_t grains = (items + SD_CHUNK_GRAIN - 1) / SD_CHUNK_GRAIN;
    *first = grains * chunk / SD_CHUNKS * SD_CHUNK_GRAIN;
    *end = chunk + 1 < SD_CHUNKS ? grains * (chunk + 1) / SD_CHUNKS * SD_CHUNK_GRAIN : items;
}

#endif
