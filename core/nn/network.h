/* A network turns a waveform into estimates of its model's named classes. It does its own analysis,
 * so any method, at any window and rate, can use any model. */
#ifndef SD_NETWORK_H
#define SD_NETWORK_H

#include "core/base/context.h"
#include "core/nn/model.h"

typedef struct {
    int rate;   /* of the audio */
    bool exact; /* Demucs keeps to floats */
} sd_network_settings;

typedef struct {
    const sd_model *model;
    int rate;

    /* For Demucs. Set `whole` before each block, or leave it for audio at an ordinary level. */
    sd_demucs *demucs;
    sd_whole whole;

    /* For the models that give masks. */
    sd_stft *stft;
    uint32_t *band_of_bin; /* the top band also serves every bin above it */
    sd_pass *passes;       /* one a thread */
    float *gains;          /* a row of bands for each thread */
    sd_arena arena;
} sd_network;

/* `context` and `model` must outlive it. The caller frees it even on failure. */
stemd_status sd_network_init(sd_network *network, const sd_context *context, const sd_model *model,
                             sd_network_settings settings);
void sd_network_free(sd_network *network);

/* Fills estimates[n], shaped like `input`, with the classes whose bits are in classes[n]. */
stemd_status sd_network_estimate(const sd_network *network, const sd_context *context,
                                 const sd_signal *input, const unsigned *classes, int count,
                                 const sd_signal *estimates);

/* Each class's share of the energy of `input`. */
stemd_status sd_network_shares(const sd_network *network, const sd_context *context,
                               const sd_signal *input, double *shares);

#endif
