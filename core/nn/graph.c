#include "core/nn/layers.h"
#include "core/nn/nn_kernels.h"

#include <stdio.h>
#include <string.h>

static size_t add_tensor(sd_tensor_list *list, const char *layer, const char *role, size_t rows,
                         size_t columns, float start_gain)
{
    sd_tensor *tensor = &list->tensors[list->count++];
    *tensor = (sd_tensor){.name = "",
                          .rows = rows,
                          .columns = columns,
                          .offset = list->weight_count,
                          .start_gain = start_gain};
    snprintf(tensor->name, sizeof tensor->name, "%s.%s", layer, role);
    list->weight_count += rows * columns;
    return tensor->offset;
}

int sd_graph_add(sd_graph *graph, sd_tensor_list *tensors, const char *name, sd_layer layer)
{
    layer.inputs = graph->width[layer.input] / layer.bands;
    if (layer.type == SD_CONVOLUTION) {
        size_t side = 2 * layer.reach + 1;
        layer.weight_offset = add_tensor(tensors, name, "weight", side * side * layer.inputs,
                                         layer.outputs, layer.start_gain ? layer.start_gain : 1);
        layer.bias_offset = add_tensor(tensors, name, "bias", 1,
                                       layer.outputs * (layer.bias_per_band ? layer.bands : 1), 0);
    } else if (layer.type == SD_RECURRENCE) {
        size_t units = layer.inputs / 6;
        layer.outputs = 2 * units;
        layer.weight_offset = add_tensor(tensors, name, "rising", units, 3 * units, 0.7F);
        add_tensor(tensors, name, "falling", units, 3 * units, 0.7F);
    } else {
        layer.outputs = layer.inputs;
    }
    graph->layers[graph->layer_count++] = layer;
    graph->width[graph->layer_count] = layer.bands * layer.outputs;
    return graph->layer_count;
}

static bool needed_from(const sd_graph *graph, int value, int first_layer)
{
    for (int k = first_layer; k < graph->layer_count; k++)
        if (graph->layers[k].input == value || (value && graph->layers[k].residual == value))
            return true;
    return false;
}

/* The memory of an earlier value of the same size that nothing needs any more, or nullptr. Reusing
 * it keeps inference within the cache. */
static float *spent_value(const sd_pass *pass, const sd_graph *graph, int value)
{
    for (int old = value - 1; old >= 0; old--) {
        bool spent = graph->width[old] == graph->width[value];
        for (int user = 0; spent && user < value; user++)
            spent = pass->value[user] != pass->value[old] || !needed_from(graph, user, value - 1);
        if (spent)
            return pass->value[old];
    }
    return nullptr;
}

void sd_pass_alloc(sd_pass *pass, const sd_graph *graph, size_t frames, bool training,
                   sd_arena *arena)
{
    *pass = (sd_pass){.value = {sd_arena_buffer(arena, frames * graph->width[0])}};
    size_t scratch = 0;
    for (int k = 0; k < graph->layer_count; k++) {
        const sd_layer *layer = &graph->layers[k];
        size_t size = frames * graph->width[k + 1];
        float *reused = training ? nullptr : spent_value(pass, graph, k + 1);
        pass->value[k + 1] = reused ? reused : sd_arena_buffer(arena, size);
        if (training)
            pass->gradient[k + 1] = sd_arena_floats(arena, size);
        if (training && layer->type == SD_RECURRENCE)
            pass->saved[k] = sd_arena_floats(arena, SD_GRU_SAVED * size);
        if (layer->type == SD_RECURRENCE)
            scratch = SD_MAX(scratch, sd_recurrence_scratch(layer));
        if (layer->type == SD_CONVOLUTION)
            scratch = SD_MAX(scratch, sd_convolution_scratch(layer));
    }
    pass->scratch = sd_arena_floats(arena, scratch);
}

static sd_layer_call layer_call(const sd_graph *graph, int k, const float *weights,
                                const sd_pass *pass, size_t frames)
{
    const sd_layer *layer = &graph->layers[k];
    return (sd_layer_call){
        .layer = layer,
        .frames = frames,
        .weights = weights,
        .in = pass->value[layer->input],
        .residual = layer->residual ? pass->value[layer->residual] : nullptr,
        .out = pass->value[k + 1],
        .saved = pass->saved[k],
        .scratch = pass->scratch,
        .out_gradient = pass->gradient[k + 1],
        .in_gradient = pass->gradient[layer->input],
        .residual_gradient = pass->gradient[layer->residual],
    };
}

float *sd_graph_forward(const sd_graph *graph, const float *weights, sd_pass *pass, size_t frames)
{
    for (int k = 0; k < graph->layer_count; k++) {
        sd_layer_call call = layer_call(graph, k, weights, pass, frames);
        const sd_layer *layer = call.layer;
        if (layer->type == SD_CONVOLUTION)
            sd_convolution_forward(&call);
        else if (layer->type == SD_RECURRENCE)
            sd_recurrence_forward(&call);
        else
            sd_nn_kernels()->normalise(call.in, call.out, frames * layer->bands, layer->inputs);
    }
    return pass->value[graph->layer_count];
}

void sd_graph_backward(const sd_graph *graph, const float *weights, sd_pass *pass, size_t frames,
                       float *gradient)
{
    for (int value = 1; value < graph->layer_count; value++)
        memset(pass->gradient[value], 0, frames * graph->width[value] * sizeof(float));
    for (int k = graph->layer_count - 1; k >= 0; k--) {
        sd_layer_call call = layer_call(graph, k, weights, pass, frames);
        const sd_layer *layer = call.layer;
        call.weight_gradient = gradient;
        if (layer->type == SD_CONVOLUTION)
            sd_convolution_backward(&call);
        else if (layer->type == SD_RECURRENCE)
            sd_recurrence_backward(&call);
        else
            sd_nn_kernels()->normalise_backward(call.in, call.out_gradient, call.in_gradient,
                                                frames * layer->bands, layer->inputs);
    }
}
