/* The sizes of a Hybrid Transformer Demucs, from the constructor's arguments in its file. */
#ifndef SD_DEMUCS_SHAPE_H
#define SD_DEMUCS_SHAPE_H

#include "core/base/safetensors.h"

enum {
    SD_DEMUCS_CHANNELS = 2,
    SD_DEMUCS_KERNEL = 8, /* of each layer's strided convolution */
    SD_DEMUCS_STRIDE = 4,
    SD_DEMUCS_MAX_DEPTH = 6,
    SD_DEMUCS_MAX_DCONVS = 4,
    SD_DEMUCS_MAX_LAYERS = 12,
};

/* The network has a U-Net on the spectrogram and another on the waveform. */
typedef enum { SD_SPECTRAL, SD_TEMPORAL, SD_BRANCHES } sd_branch;

/* Rows x length points of so many channels each. A row is a frequency, and runs along time; the
 * temporal branch has one. */
typedef struct {
    size_t rows, length, channels;
    float *values;
} sd_grid;

static inline size_t sd_grid_points(const sd_grid *grid)
{
    return grid->rows * grid->length;
}

static inline float *sd_grid_at(const sd_grid *grid, size_t row, size_t position)
{
    return grid->values + (row * grid->length + position) * grid->channels;
}

typedef struct {
    int rate, sources, depth, dconvs, layers, heads;
    size_t segment, stride; /* samples that it hears at a time, and from one such to the next */
    size_t fft_size;
    /* Without values: each branch's input, and then each encoder layer's output. */
    sd_grid levels[SD_BRANCHES][SD_DEMUCS_MAX_DEPTH + 1];
    bool encoder_dconvs, decoder_dconvs;
    double compression; /* of the channels within a DConv */
    double embedding_gain;

    size_t width, hidden; /* of the transformer, and of its feed-forward layers */
    bool projects;        /* to that width, from the last encoder layer's */
    bool cross_first;
    double max_period, position_gain;
} sd_demucs_shape;

/* Also sets *sources to their names, as JSON that the caller frees even on failure. */
stemd_status sd_demucs_shape_read(const sd_safetensors *file, sd_demucs_shape *shape,
                                  json_t **sources, stemd_error *error);

static inline size_t sd_dconv_channels(const sd_demucs_shape *shape, size_t channels)
{
    return (size_t)((double)channels / shape->compression);
}

#endif
