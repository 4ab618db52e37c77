/* One segment's way through one network: A. Défossez, "Hybrid spectrogram and waveform source
 * separation", 2021, and S. Rouard et al., "Hybrid transformers for music source separation", 2023.
 *
 * Layers work a tile of points at a time, from gathering their inputs to the activation, so that
 * little but the encoders' outputs leaves the cache. */
#ifndef SD_DEMUCS_SEGMENT_H
#define SD_DEMUCS_SEGMENT_H

#include "core/base/context.h"
#include "core/demucs/demucs_kernels.h"
#include "core/demucs/weights.h"
#include "core/dsp/stft.h"

enum { SD_DEMUCS_TILE = 48 };

static inline size_t sd_demucs_tiles(size_t points)
{
    return (points + SD_DEMUCS_TILE - 1) / SD_DEMUCS_TILE;
}

/* One thread's. Each has room for a tile of the widest layer. */
typedef struct {
    float *in, *out, *rounded;
} sd_tile_memory;

/* One branch's points in the transformer, and what attention makes of them. */
typedef struct {
    size_t count;
    float *values, *positions, *queries; /* count x width */
    sd_view keys_and_values;
    sd_dense *key_layers, *value_layers; /* one a head */
    sd_moments *moments;                 /* one a tile */
} sd_tokens;

typedef struct {
    const sd_demucs_shape *shape;
    const sd_demucs_weights *weights;
    const sd_context *context;
    size_t done, total; /* steps, for progress; a segment takes sd_segment_steps */

    sd_stft *stft;
    sd_signal padded;           /* a waveform for each channel of each source */
    sd_spectrogram spectrogram; /* likewise */
    /* Each branch's input and its encoders' outputs, to which the decoders add. */
    sd_grid levels[SD_BRANCHES][SD_DEMUCS_MAX_DEPTH + 1];
    float *decoded;               /* a decoder layer's values before its transposed convolution */
    float *compressed, *expanded; /* within a DConv, for each row that is being worked on */
    sd_moments *moments;          /* likewise, one a tile */
    sd_tokens tokens[SD_BRANCHES];
    sd_tile_memory *tiles; /* one a thread */
    sd_arena arena;
} sd_segment;

/* `shape` must outlive it. The caller frees it even on failure, and sets `weights` before a run. */
stemd_status sd_segment_init(sd_segment *self, const sd_context *context,
                             const sd_demucs_shape *shape, bool may_round);
void sd_segment_free(sd_segment *self);
/* About what that takes. */
size_t sd_segment_bytes(const sd_demucs_shape *shape);

static inline size_t sd_segment_steps(const sd_demucs_shape *shape)
{
    return (size_t)SD_BRANCHES * (3 * shape->depth + 2 * shape->layers);
}

/* From shape->segment samples in stereo to a view of each source's two channels in turn, which is
 * valid until the next run. */
stemd_status sd_segment_run(sd_segment *self, const sd_signal *mix, sd_signal *sources);

/* ---- Its parts ---- */

/* Runs one step's tasks, reports it, and fails if the job was cancelled. */
static inline stemd_status sd_segment_step(sd_segment *self, size_t count, sd_task task, void *job)
{
    sd_pool_run(self->context->pool, count, task, job);
    return sd_progress(self->context, ++self->done, self->total);
}

/* Takes `count` values to a mean of zero and a variance of one, before `affine`. */
sd_normaliser sd_normaliser_of(const sd_moments *parts, size_t part_count, size_t count,
                               sd_affine affine);

/* These check self->arena.failed. */
void sd_unet_alloc(sd_segment *self);
void sd_transformer_alloc(sd_segment *self, bool may_round);

/* Fills levels[branch][level + 1] from the level before. */
stemd_status sd_encode(sd_segment *self, sd_branch branch, int level);
/* Adds the transformer's outputs to each branch's last level. */
stemd_status sd_transform(sd_segment *self);

/* Gets `count` points of a branch's output, `step` apart from `position` on. Runs on any thread. */
typedef void sd_point_sink(void *context, size_t row, size_t position, size_t step, size_t count,
                           sd_view points);
/* Adds to levels[branch][level] from the level after it; at level 0, gives `sink` the output. */
stemd_status sd_decode(sd_segment *self, sd_branch branch, int level, sd_point_sink *sink,
                       void *context);

#endif
