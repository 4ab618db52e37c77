/* A trained source model: its architecture, STFT, stems and weights.
 *
 * A model is tied to frequencies in Hz and times in milliseconds, not to a sample rate: an STFT of
 * the same duration has the same bins at any rate. So audio is resampled only for Demucs. */
#ifndef SD_MODEL_H
#define SD_MODEL_H

#include "core/demucs/demucs.h"
#include "core/nn/graph.h"

#include <jansson.h>

/* In the order of SD_ARCHITECTURES. */
typedef enum {
    SD_DUAL_PATH,  /* one network gives a mask for every stem */
    SD_PAPER_MLP,  /* one network a stem gives that stem's magnitudes */
    SD_POSTFILTER, /* see core/nn/postfilter.h */
    SD_HTDEMUCS,   /* gives waveforms, and is not trained here; see core/demucs */
} sd_architecture;

#define SD_ARCHITECTURES "dual-path,paper-mlp,post-filter"

typedef struct sd_model {
    json_t *settings; /* as in a recipe's "model"; for Demucs, its sources */
    stemd_model_info info;
    sd_architecture architecture;
    int rate; /* that it was trained at */
    sd_demucs_model demucs;

    /* The rest is for the other architectures. */
    sd_window window;
    double window_ms, hop_ms;
    int width, depth, context;

    size_t bands;
    size_t *band_start; /* bands + 1 bin numbers */
    sd_graph *graphs;
    int graph_count;
    sd_tensor_list tensors;
    float *weights;
    sd_arena arena;
} sd_model;

/* A model with zero weights. */
stemd_status sd_model_create(json_t *settings, sd_model **model, stemd_error *error);
void sd_model_destroy(sd_model *model);
/* What using it adds to a job's memory. Every job has room for the shipped models. */
size_t sd_model_bytes(const sd_model *model);
stemd_status sd_model_read_stems(json_t *stems, stemd_model_info *info, stemd_error *error);

/* The caller destroys these even on failure. The first takes over `file`, and zeroes it. */
stemd_status sd_demucs_model_create(sd_safetensors *file, sd_model **model, stemd_error *error);
stemd_status sd_demucs_bag_load(const char *folder, sd_model **model, stemd_error *error);

/* The model's STFT for audio at `rate`. nullptr when out of memory. */
sd_stft *sd_model_stft(const sd_model *model, int rate, sd_pool *pool);

/* Frames go through a network a tile at a time, with a margin of context on each side. Tiles are
 * about as long as training excerpts, and do not depend on the thread count. */
enum { SD_TILE_FRAMES = 208, SD_TILE_MARGIN = 12 };

typedef struct {
    size_t first, end;   /* the frames that it is for */
    size_t from, frames; /* and those that the network sees */
} sd_tile_span;

size_t sd_tile_count(size_t frames);
sd_tile_span sd_tile_span_of(size_t frames, size_t tile, size_t tiles);
/* A pass for each thread, with room for a tile; check arena->failed. */
sd_pass *sd_model_passes(const sd_model *model, sd_pool *pool, sd_arena *arena);

/* Adds Re(a conj(b)), summed over each band's bins, to sums[0..bands). */
void sd_model_band_sums(const sd_model *model, const float complex *a, const float complex *b,
                        size_t bins, float *sums);

/* What a checkpoint holds beyond a model: the step reached and the optimiser's two moments. */
typedef struct {
    int step;
    float *moments; /* twice the weights in number */
} sd_checkpoint;

/* `checkpoint` may be nullptr. Saving replaces `path` atomically. */
stemd_status sd_model_save(const sd_model *model, const sd_checkpoint *checkpoint, const char *path,
                           stemd_error *error);
/* checkpoint->moments belongs to the model. `path` may be a bag's folder, and `bytes` must outlive
 * the model. */
stemd_status sd_model_load(const char *path, sd_model **model, sd_checkpoint *checkpoint,
                           stemd_error *error);
stemd_status sd_model_parse(const void *bytes, size_t size, sd_model **model,
                            sd_checkpoint *checkpoint, stemd_error *error);

/* Whether runtime->models_dir has a model of that name, sound or not. */
bool sd_model_is_installed(const char *name, const stemd_runtime *runtime);
/* A model by name: from runtime->models_dir, else shipped, else a path if the runtime allows. */
stemd_status sd_model_find(const char *asked, const stemd_runtime *runtime, sd_model **model,
                           stemd_error *error);

#endif
