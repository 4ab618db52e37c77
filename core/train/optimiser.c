#include "core/train/optimiser.h"

#include "core/dsp/product.h"
#include "core/kernels/kernels.h"

#include <math.h>
#include <string.h>

void sd_optimiser_start(sd_model *model, uint64_t seed)
{
    sd_random random = {seed};
    for (int t = 0; t < model->tensors.count; t++) {
        const sd_tensor *tensor = &model->tensors.tensors[t];
        double bound = tensor->start_gain * sqrt(3 / (double)tensor->rows);
        for (size_t i = 0; i < tensor->rows * tensor->columns; i++)
            model->weights[tensor->offset + i] = (float)sd_random_uniform(&random, -bound, bound);
    }
}

size_t sd_optimiser_scratch(const sd_model *model, const sd_recipe *recipe)
{
    size_t largest = 0;
    for (int t = 0; recipe->optimiser == SD_MUON && t < model->tensors.count; t++)
        largest =
            SD_MAX(largest, model->tensors.tensors[t].rows * model->tensors.tensors[t].columns);
    return 3 * largest;
}

/* Brings every singular value near one, by Muon's five Newton-Schulz steps:
 * X <- (a + b G + c G^2) X, where G is the Gram matrix of X's shorter side. */
static void orthogonalise(float *matrix, size_t rows, size_t columns, float *scratch)
{
    const float a = 3.4445F, b = -4.7750F, c = 2.0315F;
    size_t count = rows * columns, side = SD_MIN(rows, columns);
    float *gram = scratch, *factor = gram + side * side, *copy = factor + side * side;
    cblas_sscal((int)count, (float)(1 / (sqrt(sd_dot(matrix, matrix, count)) + 1e-12)), matrix, 1);
    for (int step = 0; step < 5; step++) {
        sd_matrix_product(rows == side ? SD_TRANSPOSE_SECOND : SD_TRANSPOSE_FIRST, side, side,
                          count / side, matrix, matrix, 0, gram);
        sd_matrix_product(SD_PLAIN_PRODUCT, side, side, side, gram, gram, 0, factor);
        sd_kernels()->blend(factor, c, gram, b, side * side);
        memcpy(copy, matrix, count * sizeof *copy);
        sd_matrix_product(SD_PLAIN_PRODUCT, rows, columns, side, rows == side ? factor : copy,
                          rows == side ? copy : factor, a, matrix);
    }
}

/* A short warm-up, a plateau, and a straight fall to zero over the last 60 % of the run. */
static float scheduled_rate(const sd_recipe *recipe, int step)
{
    double rising = (step + 1) / SD_MIN(100.0, 0.1 * recipe->steps);
    double falling = (recipe->steps - step) / (0.6 * recipe->steps);
    return (float)(recipe->learning_rate * fmin(1, fmin(rising, falling)));
}

/* Muon for matrices and Adam for biases, scaled to take steps of about the same size. */
static void muon_step(sd_model *model, const sd_recipe *recipe, const sd_checkpoint *state,
                      float *gradient, float *scratch)
{
    const float momentum = 0.95F, memory = 0.99F, longest_gradient = 2;
    float rate = scheduled_rate(recipe, state->step);
    float clip =
        fminf(1, longest_gradient / (float)sqrt(sd_dot(gradient, gradient, model->info.weights)));
    float warmed_up = 1 - powf(memory, (float)state->step + 1);
    for (int t = 0; t < model->tensors.count; t++) {
        const sd_tensor *tensor = &model->tensors.tensors[t];
        size_t count = tensor->rows * tensor->columns;
        float *weights = model->weights + tensor->offset, *own = gradient + tensor->offset;
        float *mean = state->moments + tensor->offset, *square = mean + model->info.weights;
        sd_kernels()->blend(mean, momentum, own, clip * (1 - momentum), count);
        if (tensor->rows == 1) {
            for (size_t i = 0; i < count; i++) {
                square[i] += (1 - memory) * (clip * clip * own[i] * own[i] - square[i]);
                weights[i] -= rate * mean[i] / (sqrtf(square[i] / warmed_up) + 1e-9F);
            }
            continue;
        }
        sd_kernels()->blend(own, clip * (1 - momentum), mean, momentum, count); /* Nesterov */
        orthogonalise(own, tensor->rows, tensor->columns, scratch);
        float size = 0.2F * sqrtf((float)SD_MAX(tensor->rows, tensor->columns));
        sd_kernels()->blend(weights, 1 - rate * (float)recipe->weight_decay, own, -rate * size,
                            count);
    }
}

/* Zeiler's ADADELTA, on the loss plus the paper's (lambda / 2) sum of squared weights. */
static void adadelta_step(sd_model *model, const sd_recipe *recipe, const sd_checkpoint *state,
                          const float *gradient)
{
    const float memory = 0.95F, epsilon = 1e-6F;
    float *gradient_square = state->moments, *step_square = gradient_square + model->info.weights;
    float rate = (float)recipe->learning_rate, lambda = (float)recipe->weight_decay;
    for (size_t i = 0; i < model->info.weights; i++) {
        float regularised = gradient[i] + lambda * model->weights[i];
        gradient_square[i] += (1 - memory) * (regularised * regularised - gradient_square[i]);
        float step =
            regularised * sqrtf((step_square[i] + epsilon) / (gradient_square[i] + epsilon));
        step_square[i] += (1 - memory) * (step * step - step_square[i]);
        model->weights[i] -= rate * step;
    }
}

void sd_optimiser_step(sd_model *model, const sd_recipe *recipe, sd_checkpoint *state,
                       float *gradient, float *scratch)
{
    if (recipe->optimiser == SD_MUON)
        muon_step(model, recipe, state, gradient, scratch);
    else
        adadelta_step(model, recipe, state, gradient);
    state->step++;
}
