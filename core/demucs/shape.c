/* An argument that is not named here changes nothing in inference, given those that are. */
#include "core/demucs/shape.h"

#include <math.h>
#include <string.h>

#define CLASS "demucs.htdemucs.HTDemucs"

enum { MAX_CHANNELS = 2048, MAX_TOKENS = 1 << 15, MAX_GRID = 1 << 26 };

typedef struct {
    json_t *arguments;
    stemd_error *error;
    stemd_status status; /* the first failure */
} reader;

static void refuse(reader *self, const char *name, const char *built)
{
    if (!self->status)
        self->status = stemd_fail(self->error, STEMD_ERR_MODEL,
                                  "its setting %s is not supported: it must be %s", name, built);
}

/* As Python takes it: true is 1, and false, None and an empty list are 0. NaN for anything else. */
static double as_number(json_t *value)
{
    double numerator, denominator;
    if (json_is_number(value))
        return json_number_value(value);
    if (json_is_boolean(value) || json_is_null(value) ||
        (json_is_array(value) && !json_array_size(value)))
        return json_is_true(value);
    return json_unpack(value, "{sF sF}", "numerator", &numerator, "denominator", &denominator)
               ? NAN
               : numerator / denominator;
}

/* After a refusal it gives `fallback`, which is the constructor's default. */
static double number(reader *self, const char *name, double fallback, double least, double most)
{
    json_t *given = json_object_get(self->arguments, name);
    double value = given ? as_number(given) : fallback;
    if (value >= least && value <= most)
        return value;
    char range[64];
    snprintf(range, sizeof range, least == most ? "%g" : "from %g to %g", least, most);
    refuse(self, name, range);
    return fallback;
}

static void check_fixed_arguments(reader *self)
{
    static const struct {
        const char *name;
        double value;
    } fixed[] = {
        {.name = "audio_channels", .value = SD_DEMUCS_CHANNELS},
        {.name = "kernel_size", .value = SD_DEMUCS_KERNEL},
        {.name = "stride", .value = SD_DEMUCS_STRIDE},
        {.name = "cac", .value = true},
        {.name = "rewrite", .value = true},
        {.name = "multi_freqs", .value = 0},
        {.name = "context", .value = 1},
        {.name = "context_enc", .value = 0},
        {.name = "t_norm_in", .value = true},
        {.name = "t_group_norm", .value = false},
        {.name = "t_norm_first", .value = true},
        {.name = "t_norm_out", .value = true},
        {.name = "t_layer_scale", .value = true},
        {.name = "t_gelu", .value = true},
        {.name = "t_sin_random_shift", .value = 0},
        {.name = "t_sparse_self_attn", .value = false},
        {.name = "t_sparse_cross_attn", .value = false},
        {.name = "use_train_segment", .value = true},
    };
    for (size_t i = 0; i < SD_COUNT(fixed); i++)
        number(self, fixed[i].name, fixed[i].value, fixed[i].value, fixed[i].value);
    json_t *embedding = json_object_get(self->arguments, "t_emb");
    if (embedding &&
        !(json_is_string(embedding) && strcmp(json_string_value(embedding), "sin") == 0))
        refuse(self, "t_emb", "sin");
}

static void read_levels(reader *self, sd_demucs_shape *shape)
{
    double channels = number(self, "channels", 48, 1, MAX_CHANNELS),
           growth = number(self, "growth", 2, 1, 4),
           time_channels = number(self, "channels_time", 0, 0, MAX_CHANNELS);
    if (time_channels && time_channels != channels)
        refuse(self, "channels_time", "the same as channels");
    if (number(self, "norm_starts", 4, 0, INFINITY) < shape->depth)
        refuse(self, "norm_starts", "at least the depth");
    size_t hop = shape->fft_size / 4;
    sd_grid spectral = {.rows = shape->fft_size / 2,
                        .length = (shape->segment + hop - 1) / hop,
                        .channels = 2 * SD_DEMUCS_CHANNELS},
            temporal = {.rows = 1, .length = shape->segment, .channels = SD_DEMUCS_CHANNELS};
    for (int level = 0; level <= shape->depth; level++) {
        shape->levels[SD_SPECTRAL][level] = spectral;
        shape->levels[SD_TEMPORAL][level] = temporal;
        /* With fewer bins left, Demucs merges its branches. */
        if (level < shape->depth &&
            (spectral.rows <= SD_DEMUCS_KERNEL || spectral.rows % SD_DEMUCS_STRIDE))
            refuse(self, "nfft", "a power of two that leaves the last layer over 8 bins");
        if (spectral.channels > MAX_CHANNELS ||
            sd_grid_points(&spectral) * spectral.channels > MAX_GRID)
            refuse(self, "channels", "smaller");
        if (level && (shape->encoder_dconvs || shape->decoder_dconvs) &&
            !sd_dconv_channels(shape, spectral.channels))
            refuse(self, "dconv_comp", "at most the channels");
        spectral.rows /= SD_DEMUCS_STRIDE;
        temporal.length = (temporal.length + SD_DEMUCS_STRIDE - 1) / SD_DEMUCS_STRIDE;
        spectral.channels = temporal.channels = (size_t)channels;
        channels = floor(channels * growth);
    }
}

static void read_transformer(reader *self, sd_demucs_shape *shape)
{
    const sd_grid *bottom = &shape->levels[SD_SPECTRAL][shape->depth];
    size_t asked_width = (size_t)number(self, "bottom_channels", 0, 0, MAX_CHANNELS);
    shape->projects = asked_width > 0;
    shape->width = shape->projects ? asked_width : bottom->channels;
    shape->hidden = (size_t)((double)shape->width * number(self, "t_hidden_scale", 4, 0.25, 8));
    shape->layers = (int)number(self, "t_layers", 5, 1, SD_DEMUCS_MAX_LAYERS);
    shape->heads = (int)number(self, "t_heads", 8, 1, 64);
    shape->cross_first = number(self, "t_cross_first", false, false, true) != 0;
    shape->max_period = number(self, "t_max_period", 10000, 1, 1e9);
    shape->position_gain = number(self, "t_weight_pos_embed", 1, 0, 1e3);
    if (shape->width % 4 || shape->width % shape->heads)
        refuse(self, "bottom_channels", "a multiple of 4 and of t_heads");
    if (SD_MAX(sd_grid_points(bottom), shape->levels[SD_TEMPORAL][shape->depth].length) >
        MAX_TOKENS)
        refuse(self, "segment", "shorter, at this depth");
}

static void read_shape(reader *self, sd_demucs_shape *shape)
{
    const double most_seconds = 13; /* the shortest block holds one segment */
    const double whole = 1e-6;      /* a fraction's rounding must not cost it a sample */
    check_fixed_arguments(self);
    shape->rate = (int)number(self, "samplerate", 44100, STEMD_MIN_RATE, 96000);
    shape->fft_size = (size_t)number(self, "nfft", 4096, 32, 16384) / 4 * 4;
    shape->segment =
        (size_t)(whole + shape->rate * number(self, "segment", 10,
                                              (double)shape->fft_size / shape->rate, most_seconds));
    shape->stride = shape->segment * 3 / 4;
    shape->depth = (int)number(self, "depth", 4, 1, SD_DEMUCS_MAX_DEPTH);
    int dconv_mode = (int)number(self, "dconv_mode", 1, 0, 3);
    shape->encoder_dconvs = dconv_mode & 1;
    shape->decoder_dconvs = dconv_mode & 2;
    shape->dconvs = (int)number(self, "dconv_depth", 2, 1, SD_DEMUCS_MAX_DCONVS);
    shape->compression = number(self, "dconv_comp", 8, 1, 64);
    shape->embedding_gain =
        number(self, "freq_emb", 0.2, 0, 1e3) * number(self, "emb_scale", 10, 1e-3, 1e3);
    read_levels(self, shape);
    read_transformer(self, shape);
}

static json_t *load_metadata(const sd_safetensors *file, const char *key)
{
    const char *text = sd_safetensors_text(file, key);
    return text ? json_loads(text, 0, nullptr) : nullptr;
}

stemd_status sd_demucs_shape_read(const sd_safetensors *file, sd_demucs_shape *shape,
                                  json_t **sources, stemd_error *error)
{
    const char *class = sd_safetensors_text(file, "klass");
    *sources = nullptr;
    if (!class || strcmp(class, CLASS) != 0)
        return stemd_fail(error, STEMD_ERR_MODEL,
                          "it holds a %.64s, and of Demucs' models only " CLASS " is supported",
                          class ? class : "model of another kind");
    if (sd_safetensors_text(file, "structure"))
        return stemd_fail(error, STEMD_ERR_MODEL, "quantised Demucs models are not supported");
    json_t *positional = load_metadata(file, "args");
    reader self = {.arguments = load_metadata(file, "kwargs"), .error = error};
    if (!json_is_object(self.arguments) || !json_is_array(positional))
        self.status = stemd_fail(error, STEMD_ERR_MODEL, "its args or kwargs are damaged");
    if (json_array_size(positional) > 1)
        refuse(&self, "args", "empty, or the sources alone");
    *sources =
        json_incref(json_array_size(positional) ? json_array_get(positional, 0)
                                                : json_object_get(self.arguments, "sources"));
    memset(shape, 0, sizeof *shape); /* padding too, so that shapes can be compared */
    shape->sources = (int)json_array_size(*sources);
    read_shape(&self, shape);
    json_decref(positional);
    json_decref(self.arguments);
    return self.status;
}
