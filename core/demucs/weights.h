/* One network's weights, read under PyTorch's names and made ready to run. */
#ifndef SD_DEMUCS_WEIGHTS_H
#define SD_DEMUCS_WEIGHTS_H

#include "core/demucs/shape.h"
#include "core/demucs/winograd.h"
#include "core/dsp/dense.h"

/* What follows a normalisation. Both are padded with zeros to a multiple of SD_LANES. */
typedef struct {
    float *weight, *bias;
} sd_affine;

/* Unless said, a convolution is a dense layer on its taps' channels, tap by tap. Layer scales are
 * folded into the weights before them. */
typedef struct {
    sd_dense compress; /* gives what one point adds through each of three taps, tap by tap */
    const float *compress_bias;
    sd_dense expand;
    sd_affine compressed, expanded;
} sd_dconv;

typedef struct {
    /* A decoder's transposed convolution takes two neighbouring points to SD_DEMUCS_STRIDE. */
    sd_dense strided;
    /* An encoder's has one point, and a decoder's one for each of Winograd's. */
    sd_dense rewrite[SD_WINOGRAD_POINTS];
    sd_dconv dconvs[SD_DEMUCS_MAX_DCONVS];
    int dconv_count;
} sd_unet_layer;

typedef struct {
    bool cross; /* its keys and values come from the other branch */
    sd_affine query_norm, key_norm, feed_norm, out_norm;
    sd_dense query; /* scaled to give scores in octaves */
    sd_dense key_value, out, widen, narrow;
} sd_transformer_layer;

typedef struct {
    sd_unet_layer encoder[SD_DEMUCS_MAX_DEPTH], decoder[SD_DEMUCS_MAX_DEPTH]; /* outermost first */
    sd_dense up, down; /* to the transformer's width and back */
    sd_affine in_norm;
    sd_transformer_layer layers[SD_DEMUCS_MAX_LAYERS];
} sd_branch_weights;

typedef struct {
    sd_branch_weights branches[SD_BRANCHES];
    float *embedding; /* for each row of the first spectral layer; may be nullptr */
} sd_demucs_weights;

/* Checks that the file holds just the tensors that `shape` calls for, and counts their values. */
stemd_status sd_demucs_weights_check(const sd_safetensors *file, const sd_demucs_shape *shape,
                                     size_t *count, stemd_error *error);

/* For a file that passed that check. The weights belong to `arena`. */
stemd_status sd_demucs_weights_load(const sd_safetensors *file, const sd_demucs_shape *shape,
                                    bool may_round, sd_demucs_weights *weights, sd_arena *arena,
                                    stemd_error *error);

#endif
