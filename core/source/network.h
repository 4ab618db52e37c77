/* Runs a model on audio. The network has its own STFT; what it finds is handed on as audio, so any
 * method, at any window, can use any model. */
#ifndef SD_NETWORK_H
#define SD_NETWORK_H

#include "core/job/job.h"
#include "core/source/stem_plan.h"

typedef struct {
    const sd_model *model;
    sd_stft *stft;
    uint32_t *band_of_bin; /* the top band also serves every bin above it */
    sd_pass *passes;       /* one a thread */
    float *gains;          /* a row of bands for each thread */
    sd_arena arena;
} sd_network;

/* Loads job->model, as the `model` option says, unless it is loaded already. */
stemd_status sd_job_load_model(sd_job *job);

/* For job->model on audio at `rate`. The caller frees it even on failure. */
stemd_status sd_network_init(sd_network *network, sd_job *job, int rate);
void sd_network_free(sd_network *network);

/* What the network made of one signal. */
typedef struct {
    size_t frames;
    float *power; /* frames x bands */
    float *masks; /* frames x classes x bands; they sum to one over the classes */
} sd_hearing;

/* With values yet to be set; check arena->failed. */
sd_hearing sd_hearing_alloc(const sd_network *network, size_t length, sd_arena *arena);

/* Listens to the summed power of the signal's channels, as `share` of the block's progress. */
stemd_status sd_network_listen(const sd_network *network, sd_job *job, const sd_signal *signal,
                               sd_hearing *hearing, double share);

/* Fills hearing->masks with the network's raw output for hearing->power: for the paper's network,
 * the magnitudes of equation 13. */
stemd_status sd_network_run(const sd_network *network, sd_job *job, sd_hearing *hearing,
                            double share);

/* Each class's share of the energy that was heard. */
void sd_hearing_shares(const sd_network *network, const sd_hearing *hearing, double *shares);

/* The part of one input channel that `hearing` puts in `classes`, a bit for each. */
typedef struct {
    const sd_hearing *hearing;
    unsigned classes;
    int input, output;
} sd_selection;

/* Fills each of up to SD_MAX_SYNTHESISED outputs with the sum of its selections. Those of one input
 * should be adjacent, to share its transform. */
void sd_network_extract(const sd_network *network, const sd_signal *input,
                        const sd_selection *selections, int count, float *const *outputs);

#endif
