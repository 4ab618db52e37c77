/* One scene, its plan and its chain, for up to STEMD_MAX_MICROPHONES of a recording's channels.
 * Most jobs have one, for all of them. */
#ifndef SD_SEPARATOR_H
#define SD_SEPARATOR_H

#include "core/engine/input.h"
#include "core/stages/chain.h"

/* Set `channels`, and the scene's rate, mask and separate_files. Zero the rest. */
typedef struct {
    uint32_t channels; /* a bit for each that it works on */
    sd_scene scene;
    sd_plan plan;
    sd_chain chain;
} sd_separator;

/* Surveys the whole recording, and makes the plan. The caller frees self->chain even on failure. */
stemd_status sd_separator_prepare(sd_separator *self, const sd_request *request,
                                  sd_input_buffer *input);

/* What a job gives, as the engine needs to know it. */
typedef struct {
    stemd_layout layout;
    uint32_t talkers;                       /* a bit for each stem whose turns are wanted */
    bool best_channels;                     /* the layout has one channel of each image */
    size_t segment_stride, segment_overlap; /* as in the plan */
} sd_outcome;

/* Fills in the result's scene, method, reason, options and warnings. */
sd_outcome sd_separator_describe(const sd_separator *self, stemd_result *result);

const char *sd_role_name(sd_role role);

#endif
