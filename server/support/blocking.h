/* A time limit for calls that cannot be interrupted, as those to a hung network mount. */
#ifndef BLOCKING_H
#define BLOCKING_H

#include <stdatomic.h>

typedef void (*blocking_work)(void *data, const atomic_bool *stop);

/* Runs `work` in a thread of its own, and passes *stop on to it; `stop` may be nullptr. `data` is
 * one block from g_malloc that points to nothing else. False if time ran out: `data` is then no
 * longer the caller's, and is freed whenever the work ends. */
bool blocking_run(blocking_work work, void *data, const atomic_bool *stop, double seconds);

#endif
