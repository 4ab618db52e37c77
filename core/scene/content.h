/* What a recording holds, as a network hears it in a few seconds. */
#ifndef SD_CONTENT_H
#define SD_CONTENT_H

#include "core/nn/network.h"

/* A model that tells these classes, by their numbers, from each other and from noise. */
typedef struct {
    const sd_model *model;
    int speech, singing, music;
} sd_listener;

/* Each class's share of the energy. */
stemd_status sd_classify(const sd_context *context, sd_network *network, const sd_signal *mix,
                         int rate, double *shares);

/* From a listener's shares: whether talk is what the recording is of, whatever lies behind it. */
bool sd_is_speech(const sd_listener *listener, const double *shares, bool mono);

#endif
