/* What a recording is, measured once and with no regard to options. The plan is made from this. */
#ifndef SD_SCENE_H
#define SD_SCENE_H

#include "core/scene/content.h"
#include "core/scene/survey.h"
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
    size_t block; /* samples that the stages will get at a time */

    int64_t length;
    double mean, deviation; /* of the mean of the channels */

    /* Measured on a sample of the whole recording. */
    size_t lively;         /* samples that are not steady, as far as the sample shows */
    bool has_lively_parts; /* if not, the steady ones are all there is, and count as lively */
    int skew;              /* samples by which a studio mix's second channel is late */
    bool has_interludes;   /* it is from microphones, and may have music edited in */
    sd_capture capture;
    bool close;       /* each source has a microphone of its own, far from the others */
    bool speech;      /* as opposed to music */
    int sources;      /* that can be told apart by where they are; 0 for music that is mixed */
    int independent;  /* channels that are neither dead nor a copy or mix of others; 0 if silent */
    int dead_channel; /* the first that is silent while others are not, or -1 */
    int loudest_channel;
    double top_hz; /* above this there is nothing */
    /* Each of the classifier's model's classes as a share of the energy; zero if it did not run. */
    double class_shares[STEMD_MAX_SOURCES];

    double channel_shares[STEMD_MAX_MICROPHONES]
                         [STEMD_MAX_SOURCES]; /* the same for each, if asked */

    /* Only if the survey has digests. */
    bool has_tracks;
    sd_tracks tracks;
} sd_scene;

typedef struct {
    sd_listener listener;
    bool finds_interludes, counts_talkers; /* without the second, noise may pass for a talker */
    /* For class_shares; may be nullptr. It does not run on the kinds of scene that it skips. */
    const sd_model *model;
    bool skips_speech, skips_mixes, each_channel;
} sd_classifier;

/* Fills in the measured part of `scene`. */
stemd_status sd_scene_measure(const sd_context *context, const sd_survey *survey,
                              const sd_classifier *classifier, sd_scene *scene);

#endif
