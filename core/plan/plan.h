/* Everything that a job will do, as plain data. This folder is the one home of policy: which
 * method, which stages, with what windows and for how many iterations. A preset is a way to make a
 * plan. */
#ifndef SD_PLAN_H
#define SD_PLAN_H

#include "core/imm/separate.h"
#include "core/scene/flaws.h"
#include "core/scene/scene.h"
#include "core/source/network_model.h"
#include "core/spatial/bands.h"
#include "core/spatial/canceller.h"

typedef enum {
    /* These set up what the next ones work on. */
    SD_STAGE_LOW_BAND,
    SD_STAGE_STFT,
    /* These improve the demixing matrices. */
    SD_STAGE_CLUSTER_START,
    SD_STAGE_AUXIVA,
    SD_STAGE_ILRMA,
    SD_STAGE_IDLMA,
    SD_STAGE_PERMUTATION,
    /* These give the images; fastmnmf only with `wiener_filter`. */
    SD_STAGE_FASTMNMF,
    SD_STAGE_MNMF,
    SD_STAGE_DUONG,
    SD_STAGE_CACGMM,
    SD_STAGE_PROJECTION_BACK,
    SD_STAGE_POLISH,
    SD_STAGE_NETWORK,
    SD_STAGE_PANNING,
    SD_STAGE_IMM,
    /* These improve the images. */
    SD_STAGE_CONSISTENCY,
    SD_STAGE_HIGH_BAND,
    /* Every chain has this: it puts the images in the stems' order, and drops recalled excerpts. */
    SD_STAGE_IDENTITY,
    /* This ends the chain, or reins it in, where fixed filters have done well enough. */
    SD_STAGE_STILLNESS,
    /* One of these gives second estimates, and the last makes the stems of both. */
    SD_STAGE_CANCELLER,
    SD_STAGE_FULL_RANK,
    SD_STAGE_POSTFILTER,
} sd_stage_kind;

/* Each kind reads only the settings that concern it. */
typedef struct {
    sd_stage_kind kind;
    double share; /* of a block's time, roughly */
    int iterations;
    sd_stft_shape stft;
    size_t bins;  /* of the STFT to work on, from the lowest; 0 for all */
    bool carries; /* stft and polish: a block starts from the last one's demixing matrices */
    double still_db, poor_db; /* stillness: the separation depths that are enough, and too little */
    float most_change;        /* stillness: unless 0, a still block goes on, and this bounds the
                                 post-filter */
    bool principal_components; /* stft: where the demixer starts, rather than at W = I */
    size_t bases;
    sd_ggd ggd;
    bool from_demixer;   /* the earlier stages' outputs are a start for this one */
    bool wiener_filter;  /* fastmnmf */
    int refresh_every;   /* idlma and duong: iterations between passes of the network */
    int reference;       /* idlma and duong: the microphone that the network hears */
    bool as_published;   /* idlma: rescale by IDLMA equation 12 between phases, and align nothing */
    bool close;          /* permutation and postfilter: source k has microphone k */
    bool transposed;     /* network and panning: at the plan's transposed_rate, and the images
                            become the mean of this and the last */
    size_t taps;         /* polish */
    sd_stft_shape refit; /* polish: for projection back */
} sd_stage;

enum { SD_MAX_STAGES = 20 };

/* Where whatever the images miss of the recording goes. */
typedef enum {
    SD_REST_SHARED,   /* to all stems alike */
    SD_REST_TO_OWNER, /* at microphone k, to stem k, which it was put there for */
    SD_REST_RESIDUAL, /* to one more stem */
} sd_rest;

typedef struct {
    const char *method;
    char reason[STEMD_MESSAGE_SIZE];
    stemd_options used;
    stemd_warnings warnings;

    stemd_layout layout;
    /* The channels that the stages get, and a gain for each. Others are tracks to leave as they
     * are. */
    int channels, inputs[STEMD_MAX_MICROPHONES];
    float gains[STEMD_MAX_MICROPHONES];
    int image_of[STEMD_MAX_IMAGES]; /* for each stem of the layout; -1 for a track that is only
                                      copied */
    int skew;     /* samples by which to advance the second channel while the stages work */
    int stems;    /* that the stages make, without `residual` */
    int sources;  /* that the stages model: the stems, and perhaps one for the residual */
    bool unnamed; /* the engine decides which source is source1 */
    sd_rest rest;
    unsigned talkers;   /* a bit for each stem whose turns are wanted */
    bool best_channels; /* output=mono: the layout has one channel of each image */
    bool close_tracks;  /* each stem is a close microphone, rid of its bleed */
    bool learns_room;   /* blocks begin with earlier excerpts of every source */

    /* Flaws; see core/stages/withholding.h. */
    bool keeps_silence, mends, removes_hum, skips_steady, has_interludes;
    sd_steady_rule steady_rule;
    sd_listener listener;    /* that tells them from talk; may have no model */
    sd_stft_shape extension; /* for the filters that serve what was withheld */
    size_t extension_bins;

    const sd_model *model; /* nullptr if no stage needs one */
    sd_network_settings network_settings;
    sd_network_model network;
    int transposed_rate; /* unless 0, the network also hears the audio as if it had this rate */
    sd_whole whole;
    int remainder;       /* of a network's images, the one that is what the others leave */
    bool shows_leftover; /* what the network's estimates miss is the residual */
    /* Unless 0, blocks start at multiples of the stride and overlap so much, as segments do. */
    size_t segment_stride, segment_overlap;
    const char *postfilter; /* the name of its model */
    sd_canceller_settings canceller;
    sd_band_split split;
    sd_imm_settings imm;
    uint64_t seed;
    const stemd_start *start; /* may be nullptr */
    sd_stage stages[SD_MAX_STAGES];
    int stage_count;
} sd_plan;

static inline int sd_image_count(const sd_plan *plan)
{
    return plan->stems + (plan->rest == SD_REST_RESIDUAL);
}

/* What is asked for, and the models that may serve. They must outlive the plan. */
typedef struct {
    const stemd_options *options;
    const stemd_runtime *runtime;
    sd_model *model;                      /* the `model` option's, for methods that take one */
    sd_model *talker_model, *voice_model; /* for `auto` to use instead, on speech */
    sd_model *song_model;                 /* and on songs, if Demucs is installed */
    stemd_error song_failure;             /* if that is damaged, for the jobs that need it */
    sd_classifier classifier;             /* for the scene */
    bool plain_tracks;                    /* unnamed tracks, which need no model and no count */
    bool wants_tracks;                    /* the scene should have its tracks measured */
    bool is_for_groups;                   /* the channels are only some of the tracks */
    unsigned bypassed;                    /* a bit for each track */
} sd_request;

/* Checks the options and loads the models. The caller frees the request even on failure. */
stemd_status sd_request_open(sd_request *request, const stemd_options *options,
                             const stemd_runtime *runtime, bool separate_files, stemd_error *error);
void sd_request_free(sd_request *request);

/* A pure function. Fails if the request cannot suit the scene. */
stemd_status sd_plan_make(const sd_request *request, const sd_scene *scene, sd_plan *plan,
                          stemd_error *error);

#endif
