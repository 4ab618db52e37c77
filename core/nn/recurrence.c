/* Bidirectional GRUs along time or along frequency. The other axis supplies the batch, so each
 * step is one matrix product and one element-wise kernel. */
#include "core/nn/layers.h"
#include "core/nn/nn_kernels.h"

#include <string.h>

enum { BATCH = 32 };

size_t sd_recurrence_scratch(const sd_layer *layer)
{
    return BATCH * 5 * (layer->outputs / 2) + 3 * (layer->outputs / 2) * (layer->outputs / 2);
}

/* One direction's run over one batch of sequences. Positions count (frame, band) points. */
typedef struct {
    const sd_layer_call *call;
    size_t units, steps, step_points, sequence_points;
    size_t first_sequence, sequences, direction;
} sweep;

static size_t weight_offset(const sweep *run)
{
    return run->call->layer->weight_offset + run->direction * 3 * run->units * run->units;
}

/* Where a step's first state lies in the output. Gates lie at three times that. */
static size_t state_offset(const sweep *run, size_t step)
{
    size_t along = run->direction ? run->steps - 1 - step : step;
    size_t point = along * run->step_points + run->first_sequence * run->sequence_points;
    return (2 * point + run->direction) * run->units;
}

static sd_gru_step describe_step(const sweep *run, size_t step)
{
    size_t at = state_offset(run, step);
    return (sd_gru_step){
        .sequences = run->sequences,
        .units = run->units,
        .stride = 2 * run->units * run->sequence_points,
        .feedback = run->call->scratch,
        .state = run->call->scratch + BATCH * 3 * run->units,
        .saved = run->call->saved ? run->call->saved + SD_GRU_SAVED * at : nullptr,
    };
}

static void sweep_forward(const sweep *run)
{
    const sd_layer_call *call = run->call;
    memset(call->scratch, 0, BATCH * 4 * run->units * sizeof(float));
    for (size_t step = 0; step < run->steps; step++) {
        sd_gru_step gru = describe_step(run, step);
        size_t at = state_offset(run, step);
        if (step)
            sd_matrix_product(SD_PLAIN_PRODUCT, run->sequences, 3 * run->units, run->units,
                              gru.state, call->weights + weight_offset(run), 0, gru.feedback);
        sd_nn_kernels()->gru(&gru, call->in + 3 * at, call->out + at);
    }
}

static void sweep_backward(const sweep *run)
{
    const sd_layer_call *call = run->call;
    size_t units = run->units;
    float *carried = call->scratch + BATCH * 4 * units, *transposed = carried + BATCH * units;
    memset(carried, 0, BATCH * units * sizeof *carried);
    cblas_somatcopy(CblasRowMajor, CblasTrans, (int)units, 3 * (int)units, 1,
                    call->weights + weight_offset(run), 3 * (int)units, transposed, (int)units);
    for (size_t step = run->steps; step-- > 0;) {
        sd_gru_step gru = describe_step(run, step);
        size_t at = state_offset(run, step);
        const float *previous = step ? call->out + state_offset(run, step - 1) : nullptr;
        sd_nn_kernels()->gru_backward(&gru, previous, call->out_gradient + at, carried,
                                      call->in_gradient + 3 * at);
        if (!step)
            break;
        sd_matrix_product(SD_PLAIN_PRODUCT, run->sequences, units, 3 * units, gru.feedback,
                          transposed, 1, carried);
        sd_matrix_product(SD_TRANSPOSE_FIRST, units, 3 * units, run->sequences, gru.state,
                          gru.feedback, 1, call->weight_gradient + weight_offset(run));
    }
}

static void sweep_all(const sd_layer_call *call, void (*run_sweep)(const sweep *))
{
    const sd_layer *layer = call->layer;
    size_t total = layer->along_bands ? call->frames : layer->bands;
    sweep run = {
        .call = call,
        .units = layer->outputs / 2,
        .steps = layer->along_bands ? layer->bands : call->frames,
        .step_points = layer->along_bands ? 1 : layer->bands,
        .sequence_points = layer->along_bands ? layer->bands : 1,
    };
    for (; run.first_sequence < total; run.first_sequence += BATCH) {
        run.sequences = SD_MIN(BATCH, total - run.first_sequence);
        for (run.direction = 0; run.direction < 2; run.direction++)
            run_sweep(&run);
    }
}

void sd_recurrence_forward(const sd_layer_call *call)
{
    sweep_all(call, sweep_forward);
}

void sd_recurrence_backward(const sd_layer_call *call)
{
    sweep_all(call, sweep_backward);
}
