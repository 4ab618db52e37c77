/* A method pairs a source model with a spatial model. The engine feeds it overlapping blocks of
 * the recording, cross-fades what comes back, and makes the stems sum exactly to the input. */
#ifndef SD_METHOD_H
#define SD_METHOD_H

#include "core/job/job.h"

typedef struct {
    sd_signal mix;  /* never silent; scaled to unit power, so that floors can be constants */
    double scale;   /* the factor that did so */
    int64_t start;  /* its first sample's position in the recording */
    size_t overlap; /* leading samples that the previous block also held */
    /* For a job that learns_room: before `start` come this many samples of earlier excerpts. */
    size_t recalled;
    sd_arena *arena; /* freed after the block */
} sd_block;

typedef struct {
    stemd_method_info info;
    /* Reads options and adds stems. `first` is the recording's first block, and alone may be
     * silent. Sets *state, from job->arena, before anything that `stop` must free. */
    stemd_status (*start)(sd_job *job, const sd_block *first, void **state);
    /* Gets `images` from sd_job_images, and fills [0..job->stem_count). */
    stemd_status (*separate)(sd_job *job, void *state, const sd_block *block, sd_signal *images);
    /* Called whenever *state was set, even after a failure. May be NULL. */
    void (*stop)(void *state);
} sd_method;

extern const sd_method sd_method_auto, sd_method_idlma, sd_method_duong, sd_method_wiener,
    sd_method_auxiva, sd_method_ilrma, sd_method_mnmf, sd_method_fastmnmf, sd_method_imm;

/* NULL for an unknown name. */
const sd_method *sd_method_find(const char *name);

#endif
