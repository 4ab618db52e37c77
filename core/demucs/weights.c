/* One walk over the tensors serves both to check a file and to load it. */
#include "core/demucs/weights.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

enum { NAME_SIZE = 96 };

typedef struct {
    const sd_safetensors *file;
    const sd_demucs_shape *shape;
    bool may_round;
    sd_arena *arena; /* nullptr to check only */
    sd_arena raw;    /* tensors as the file lays them out, until their layer is made */
    char module[NAME_SIZE];
    size_t tensors, values;
    stemd_error *error;
    stemd_status status; /* the first failure */
} loader;

/* Ask after every allocation. */
static bool is_sound(loader *self)
{
    if (!self->status && self->arena && (self->arena->failed || self->raw.failed))
        self->status = sd_out_of_memory(self->error);
    return !self->status;
}

static bool is_loading(loader *self)
{
    return is_sound(self) && self->arena;
}

/* The tensor <module><layer><role>, in `arena`. Use it only while is_loading. */
static float *read_tensor(loader *self, const char *layer, const char *role, const size_t *shape,
                          sd_arena *arena)
{
    char name[2 * NAME_SIZE];
    size_t count = 1;
    for (const size_t *size = shape; *size; size++)
        count *= *size;
    self->tensors++;
    self->values += count;
    snprintf(name, sizeof name, "%s%s%s", self->module, layer, role);
    float *values = is_loading(self) ? sd_arena_floats(arena, sd_padded(count)) : nullptr;
    if (is_sound(self))
        self->status = sd_safetensors_read(self->file, name, shape, values, self->error);
    return values;
}

static float *read_vector(loader *self, const char *layer, const char *role, size_t size)
{
    return read_tensor(self, layer, role, (const size_t[]){size, 0}, self->arena);
}

static sd_affine read_affine(loader *self, const char *layer, size_t size)
{
    sd_affine affine = {.weight = read_vector(self, layer, ".weight", size)};
    affine.bias = read_vector(self, layer, ".bias", size);
    return affine;
}

/* Where a layer's weights lie in a tensor. Its outputs come in `phases` groups. */
typedef struct {
    const float *weight, *bias; /* the second may be nullptr */
    size_t outputs, channels, taps, phases;
    ptrdiff_t output_step, channel_step, tap_step;
    const float *scales; /* one an output; may be nullptr */
    float gain;
} layout;

static sd_dense make_dense(loader *self, layout from)
{
    size_t inputs = from.taps * from.channels;
    sd_dense dense =
        sd_dense_alloc(inputs, from.phases * from.outputs, self->may_round, self->arena);
    float *row = sd_arena_buffer(&self->raw, 2 * inputs);
    for (size_t column = 0; is_loading(self) && column < from.phases * from.outputs; column++) {
        size_t output = column % from.outputs;
        const float *first = from.weight + output * from.output_step + column / from.outputs;
        float gain = from.gain * (from.scales ? from.scales[output] : 1);
        for (ptrdiff_t tap = 0; tap < (ptrdiff_t)from.taps; tap++)
            for (size_t c = 0; c < from.channels; c++)
                row[tap * from.channels + c] =
                    gain * first[tap * from.tap_step + (ptrdiff_t)c * from.channel_step];
        sd_dense_set(&dense, column, row, row + inputs);
        dense.bias[column] = from.bias ? gain * from.bias[output] : 0;
    }
    return dense;
}

/* `shape` is outputs x channels, and then the kernel's sides if it has any. */
static layout read_layout(loader *self, const char *layer, const size_t *shape)
{
    size_t taps = 1;
    for (const size_t *side = shape + 2; *side; side++)
        taps *= *side;
    sd_arena_free(&self->raw);
    return (layout){.weight = read_tensor(self, layer, "weight", shape, &self->raw),
                    .outputs = shape[0],
                    .channels = shape[1],
                    .taps = taps,
                    .phases = 1,
                    .output_step = (ptrdiff_t)(shape[1] * taps),
                    .channel_step = (ptrdiff_t)taps,
                    .tap_step = 1,
                    .gain = 1};
}

static sd_dense read_dense(loader *self, const char *layer, const size_t *shape,
                           const float *scales)
{
    layout from = read_layout(self, layer, shape);
    from.bias = read_vector(self, layer, "bias", from.outputs);
    from.scales = scales;
    return is_loading(self) ? make_dense(self, from) : (sd_dense){};
}

/* Its tensor is channels x outputs x kernel. Of two neighbouring points, the earlier reaches the
 * outputs between them through the kernel's second half, and the later through its first. */
static sd_dense read_transposed(loader *self, const size_t *shape)
{
    layout from = read_layout(self, "conv_tr.", shape);
    const float *bias = read_vector(self, "conv_tr.", "bias", shape[1]);
    if (!is_loading(self) || !from.weight)
        return (sd_dense){};
    return make_dense(self, (layout){.weight = from.weight + SD_DEMUCS_STRIDE,
                                     .bias = bias,
                                     .outputs = shape[1],
                                     .channels = shape[0],
                                     .taps = 2,
                                     .phases = SD_DEMUCS_STRIDE,
                                     .output_step = SD_DEMUCS_KERNEL,
                                     .channel_step = from.output_step,
                                     .tap_step = -SD_DEMUCS_STRIDE,
                                     .gain = 1});
}

/* Its taps along time become Winograd's points. Those along frequency, if any, stay taps. */
static void read_winograd(loader *self, const size_t *shape, sd_dense *points)
{
    layout from = read_layout(self, "rewrite.", shape);
    const float *kernels = from.weight, *bias = read_vector(self, "rewrite.", "bias", from.outputs);
    from.taps /= SD_WINOGRAD_TAPS;
    from.channel_step /= SD_WINOGRAD_TAPS;
    from.output_step /= SD_WINOGRAD_TAPS;
    size_t count = from.outputs * from.output_step;
    float *transformed = is_loading(self) ? sd_arena_buffer(&self->raw, count) : nullptr;
    for (int point = 0; is_loading(self) && point < SD_WINOGRAD_POINTS; point++) {
        const float *g = SD_WINOGRAD_G[point], *w = kernels;
        for (size_t i = 0; i < count; i++, w += SD_WINOGRAD_TAPS)
            transformed[i] = g[0] * w[0] + g[1] * w[1] + g[2] * w[2];
        from.weight = transformed;
        from.bias = point ? nullptr : bias;
        points[point] = make_dense(self, from);
    }
}

static void read_dconvs(loader *self, size_t channels, sd_unet_layer *layer)
{
    size_t hidden = sd_dconv_channels(self->shape, channels), end = strlen(self->module);
    layer->dconv_count = self->shape->dconvs;
    for (int d = 0; d < layer->dconv_count; d++) {
        sd_dconv *dconv = &layer->dconvs[d];
        snprintf(self->module + end, NAME_SIZE - end, "dconv.layers.%d.", d);
        layout taps = read_layout(self, "0.", (const size_t[]){hidden, channels, 3, 0});
        taps.phases = taps.taps;
        taps.taps = 1;
        if (is_loading(self))
            dconv->compress = make_dense(self, taps);
        dconv->compress_bias = read_vector(self, "0.", "bias", hidden);
        dconv->compressed = read_affine(self, "1", hidden);
        dconv->expand =
            read_dense(self, "3.", (const size_t[]){2 * channels, hidden, 1, 0}, nullptr);
        dconv->expanded = read_affine(self, "4", 2 * channels);
        const float *scales = read_vector(self, "6", ".scale", channels);
        for (size_t c = 0; is_loading(self) && c < channels; c++) {
            dconv->expanded.weight[c] *= scales[c];
            dconv->expanded.bias[c] *= scales[c];
        }
    }
}

static void read_unet(loader *self, sd_branch branch, sd_branch_weights *weights)
{
    const sd_demucs_shape *shape = self->shape;
    const char *prefix = branch == SD_TEMPORAL ? "t" : "";
    size_t second_side = branch == SD_SPECTRAL; /* as a factor: 0 ends a shape */
    for (int level = 0; level < shape->depth; level++) {
        size_t outer = shape->levels[branch][level].channels,
               inner = shape->levels[branch][level + 1].channels;
        sd_unet_layer *layer = &weights->encoder[level];
        snprintf(self->module, NAME_SIZE, "%sencoder.%d.", prefix, level);
        layer->strided =
            read_dense(self, "conv.",
                       (const size_t[]){inner, outer, SD_DEMUCS_KERNEL, second_side, 0}, nullptr);
        layer->rewrite[0] = read_dense(
            self, "rewrite.", (const size_t[]){2 * inner, inner, 1, second_side, 0}, nullptr);
        if (shape->encoder_dconvs)
            read_dconvs(self, inner, layer);

        outer *= level ? 1 : shape->sources;
        layer = &weights->decoder[level];
        snprintf(self->module, NAME_SIZE, "%sdecoder.%d.", prefix, shape->depth - 1 - level);
        layer->strided =
            read_transposed(self, (const size_t[]){inner, outer, SD_DEMUCS_KERNEL, second_side, 0});
        read_winograd(self, (const size_t[]){2 * inner, inner, 3, 3 * second_side, 0},
                      layer->rewrite);
        if (shape->decoder_dconvs)
            read_dconvs(self, inner, layer);
    }
}

/* One tensor holds the weights for queries, keys and values, in that order. */
static void read_projections(loader *self, const char *name, sd_transformer_layer *layer)
{
    size_t width = self->shape->width;
    layout from = read_layout(self, name, (const size_t[]){3 * width, width, 0});
    from.bias = read_vector(self, name, "bias", 3 * width);
    if (!is_loading(self))
        return;
    layout query = from;
    query.outputs = width;
    query.gain = (float)(M_LOG2E / sqrt((double)width / self->shape->heads));
    layer->query = make_dense(self, query);
    from.weight += width * width;
    from.bias += width;
    from.outputs = 2 * width;
    layer->key_value = make_dense(self, from);
}

static void read_transformer_layer(loader *self, sd_transformer_layer *layer)
{
    size_t width = self->shape->width, hidden = self->shape->hidden;
    layer->query_norm = read_affine(self, "norm1", width);
    layer->key_norm = layer->cross ? read_affine(self, "norm2", width) : layer->query_norm;
    layer->feed_norm = read_affine(self, layer->cross ? "norm3" : "norm2", width);
    layer->out_norm = read_affine(self, "norm_out", width);
    read_projections(self, layer->cross ? "cross_attn.in_proj_" : "self_attn.in_proj_", layer);
    layer->out = read_dense(self, layer->cross ? "cross_attn.out_proj." : "self_attn.out_proj.",
                            (const size_t[]){width, width, 0},
                            read_vector(self, "gamma_1", ".scale", width));
    layer->widen = read_dense(self, "linear1.", (const size_t[]){hidden, width, 0}, nullptr);
    layer->narrow = read_dense(self, "linear2.", (const size_t[]){width, hidden, 0},
                               read_vector(self, "gamma_2", ".scale", width));
}

static void read_transformer(loader *self, sd_branch branch, sd_branch_weights *weights)
{
    const sd_demucs_shape *shape = self->shape;
    const char *suffix = branch == SD_TEMPORAL ? "_t" : "";
    size_t width = shape->width, channels = shape->levels[branch][shape->depth].channels;
    if (shape->projects) {
        snprintf(self->module, NAME_SIZE, "channel_upsampler%s.", suffix);
        weights->up = read_dense(self, "", (const size_t[]){width, channels, 1, 0}, nullptr);
        snprintf(self->module, NAME_SIZE, "channel_downsampler%s.", suffix);
        weights->down = read_dense(self, "", (const size_t[]){channels, width, 1, 0}, nullptr);
    }
    snprintf(self->module, NAME_SIZE, "crosstransformer.norm_in%s", suffix);
    weights->in_norm = read_affine(self, "", width);
    for (int i = 0; i < shape->layers; i++) {
        snprintf(self->module, NAME_SIZE, "crosstransformer.layers%s.%d.", suffix, i);
        weights->layers[i].cross = i % 2 != shape->cross_first;
        read_transformer_layer(self, &weights->layers[i]);
    }
}

static stemd_status walk(loader *self, sd_demucs_weights *weights)
{
    const sd_grid *first = &self->shape->levels[SD_SPECTRAL][1];
    *weights = (sd_demucs_weights){};
    if (self->shape->embedding_gain)
        weights->embedding =
            read_tensor(self, "freq_emb.embedding.", "weight",
                        (const size_t[]){first->rows, first->channels, 0}, self->arena);
    for (sd_branch branch = 0; branch < SD_BRANCHES; branch++) {
        read_unet(self, branch, &weights->branches[branch]);
        read_transformer(self, branch, &weights->branches[branch]);
    }
    sd_arena_free(&self->raw);
    return self->status;
}

stemd_status sd_demucs_weights_check(const sd_safetensors *file, const sd_demucs_shape *shape,
                                     size_t *count, stemd_error *error)
{
    loader self = {.file = file, .shape = shape, .error = error};
    sd_demucs_weights unset;
    SD_TRY(walk(&self, &unset));
    *count = self.values;
    size_t held = json_object_size(file->header) - 1;
    return held == self.tensors ? STEMD_OK
                                : stemd_fail(error, STEMD_ERR_MODEL,
                                             "it holds %zu tensors, and its settings call for %zu",
                                             held, self.tensors);
}

stemd_status sd_demucs_weights_load(const sd_safetensors *file, const sd_demucs_shape *shape,
                                    bool may_round, sd_demucs_weights *weights, sd_arena *arena,
                                    stemd_error *error)
{
    stemd_status status = walk(
        &(loader){
            .file = file, .shape = shape, .may_round = may_round, .arena = arena, .error = error},
        weights);
    sd_safetensors_evict(file);
    return status;
}
