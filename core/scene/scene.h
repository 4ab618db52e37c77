/* What a recording is, measured once and with no regard to options. The plan is made from this. */
#ifndef SD_SCENE_H
#define SD_SCENE_H

#include "core/nn/network.h"
#include "core/scene/tracks.h"

typedef enum {
    SD_CAPTURE_MONO,        /* one channel, or copies of one */
    SD_CAPTURE_STUDIO,      /* mixed on a desk */
    SD_CAPTURE_MICROPHONES, /* in a room */
} sd_capture;

typedef struct {
    /* As the reader states them. */
    int rate, channels;
    uint32_t channel_mask;
    bool separate_files;

    /* Measured on the first block that is not silent. */
    size_t length;
    sd_capture capture;
    bool close; /* each source is much louder on a channel of its own, as close microphones make it
                 */
    int independent;  /* channels that are neither dead nor a copy or mix of others; 0 if silent */
    int dead_channel; /* the first that is silent while others are not, or -1 */
    int loudest_channel;
    double top_hz; /* above this there is nothing */
    /* Each of the classifier's classes as a share of the energy; zero without a classifier. */
    double class_shares[STEMD_MAX_SOURCES];

    /* Measured on the whole recording, and only if it may be given as tracks. */
    bool has_tracks;
    sd_tracks tracks;
} sd_scene;

/* Fills in the measured part of `scene`. `classifier` may be NULL. */
stemd_status sd_scene_measure(const sd_context *context, const sd_signal *mix,
                              const sd_model *classifier, sd_scene *scene);

#endif
