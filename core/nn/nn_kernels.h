/* The element-wise parts of the layers. */
#ifndef SD_NN_KERNELS_H
#define SD_NN_KERNELS_H

#include "core/kernels/cpu.h"

#include <stddef.h>

/* Floats that training saves for each GRU state: the three gates and the candidate's feedback. */
enum { SD_GRU_SAVED = 4 };

/* One step of a batch of GRUs, with feedback f = h U:
 *     r = sigmoid(x_r + f_r),  z = sigmoid(x_z + f_z),  n = tanh(x_n + r f_n),  h' = n + z (h - n)
 * From one sequence to the next, outputs are `stride` floats apart, gate inputs three times that,
 * and saved values SD_GRU_SAVED times. `state` and `feedback` are packed. */
typedef struct {
    size_t sequences, units, stride; /* units: a multiple of SD_LANES */
    float *state, *feedback, *saved; /* saved may be nullptr going forward */
} sd_gru_step;

typedef struct {
    /* Adds the repeating bias and the residual (may be nullptr), then applies the ReLU. */
    void (*activate)(float *values, size_t count, const float *bias, size_t bias_size,
                     const float *residual, bool relu);
    /* `relu_output` is nullptr for a layer with no ReLU. */
    void (*activate_backward)(float *gradient, size_t count, float *bias_gradient, size_t bias_size,
                              float *residual_gradient, const float *relu_output);
    /* Scales each row, a multiple of SD_LANES long, to unit root mean square. */
    void (*normalise)(const float *in, float *out, size_t rows, size_t size);
    void (*normalise_backward)(const float *in, const float *out_gradient, float *in_gradient,
                               size_t rows, size_t size);
    void (*gru)(const sd_gru_step *step, const float *gates, float *out);
    /* Leaves the feedback's gradient in step->feedback and the previous state (nullptr for zero) in
     * step->state. `carried` holds the gradient that later steps give this state, and then the part
     * of the previous state's gradient that bypasses U. */
    void (*gru_backward)(const sd_gru_step *step, const float *previous, const float *out_gradient,
                         float *carried, float *gate_gradient);
    /* In place, on a multiple of SD_LANES values. */
    void (*log2)(float *values, size_t count);
    /* Makes `classes` rows of `size` scores, a multiple of SD_LANES, sum to one down each column.
     */
    void (*softmax)(float *scores, size_t classes, size_t size);
} sd_nn_kernels_table;

SD_DECLARE_KERNELS(sd_nn_kernels)

#endif
