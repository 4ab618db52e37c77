/* A neural network as a list of layers, with its forward and backward passes.
 *
 * Every value is a matrix with one row a frame. A layer reads each row as `bands` groups of equal
 * size, so changing the number of bands between layers reshapes for free. Value 0 is the input,
 * and layer k computes value k + 1. */
#ifndef SD_GRAPH_H
#define SD_GRAPH_H

#include "core/base/base.h"

enum { SD_MAX_LAYERS = 96, SD_MAX_TENSORS = 256 };

/* A rows x columns matrix within a flat array of weights. Biases have one row. */
typedef struct {
    char name[64];
    size_t rows, columns, offset;
    float start_gain; /* training starts it as noise of this gain */
} sd_tensor;

typedef struct {
    sd_tensor tensors[SD_MAX_TENSORS];
    int count;
    size_t weight_count;
} sd_tensor_list;

typedef enum { SD_CONVOLUTION, SD_NORMALISE, SD_RECURRENCE } sd_layer_type;

typedef struct {
    sd_layer_type type;
    int input;
    size_t bands;
    /* Convolutions: outputs a band, and how many neighbours they see on each side in time and in
     * frequency (0 makes a dense layer). `residual`, unless 0, is a value added before the ReLU. */
    size_t outputs, reach;
    int residual;
    bool relu, bias_per_band;
    float start_gain; /* 0 for 1 */
    /* Recurrences are two GRUs running in opposite directions. They take each band's six gate
     * inputs (reset, update and candidate, twice) from a dense layer, and give two states. */
    bool along_bands;
    /* Set by sd_graph_add. */
    size_t inputs, weight_offset, bias_offset;
} sd_layer;

typedef struct {
    sd_layer layers[SD_MAX_LAYERS];
    int layer_count;
    size_t width[SD_MAX_LAYERS + 1]; /* floats a frame, for each value; the builder sets [0] */
} sd_graph;

/* Appends a layer, lists its weights under `name`, and returns its value's number. */
int sd_graph_add(sd_graph *graph, sd_tensor_list *tensors, const char *name, sd_layer layer);

/* One thread's memory for running a graph. */
typedef struct {
    float *value[SD_MAX_LAYERS + 1];
    float *gradient[SD_MAX_LAYERS + 1]; /* of the loss with respect to each value; training only */
    float *saved[SD_MAX_LAYERS];        /* what a layer's backward pass needs; training only */
    float *scratch;
} sd_pass;

/* Room for up to `frames` frames, owned by `arena`; check arena->failed. */
void sd_pass_alloc(sd_pass *pass, const sd_graph *graph, size_t frames, bool training,
                   sd_arena *arena);

/* Reads value[0] and returns the last value. Outside training, earlier values are overwritten. */
float *sd_graph_forward(const sd_graph *graph, const float *weights, sd_pass *pass, size_t frames);

/* Reads the last value's gradient, and adds to `gradient`, which is laid out like `weights`. */
void sd_graph_backward(const sd_graph *graph, const float *weights, sd_pass *pass, size_t frames,
                       float *gradient);

#endif
