/* A large dense layer for inference, with its weights laid out once for the product kernel. */
#ifndef SD_DENSE_H
#define SD_DENSE_H

#include "core/base/base.h"

/* Rows of floats, `stride` apart. */
typedef struct {
    float *values;
    size_t stride;
} sd_view;

typedef struct {
    size_t inputs, outputs;
    size_t columns; /* the outputs, padded with zeros to a multiple of SD_LANES */
    float *panels, *bias;
    float *scales; /* nullptr unless it is in fixed point */
} sd_dense;

/* All zero, and owned by `arena`; check arena->failed. With `may_round` it works in 16-bit fixed
 * point where that is quicker, which leaves errors about 65 dB down. */
sd_dense sd_dense_alloc(size_t inputs, size_t outputs, bool may_round, sd_arena *arena);

/* Sets the weights of one output. `scratch` has room for as many. */
void sd_dense_set(const sd_dense *dense, size_t output, const float *weights, float *scratch);

/* Fills dense->columns of each row of `out`. `scratch` has room for `count` rows of inputs. */
void sd_dense_apply(const sd_dense *dense, sd_view in, size_t count, sd_view out, float *scratch);

#endif
