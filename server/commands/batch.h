/* `stemd separate --each`: many recordings, each in a process and a subfolder of its own, so that
 * one bad file costs only itself. */
#ifndef BATCH_H
#define BATCH_H

#include <stddef.h>

typedef struct {
    const char *input, *folder;
    int threads;
    _Atomic double *fraction; /* for the recording's progress */
} batch_task;

typedef struct {
    const char *const *paths; /* files, or folders that stand for the files in them */
    size_t count;
    const char *folder;
    int threads; /* in all */
    bool quiet;
    int (*run)(const batch_task *task, void *context); /* returns an exit status */
    void *context;
} batch;

/* Returns the program's exit status. */
int batch_run(const batch *all);

#endif
