/* Builds a model from its settings, which come from a recipe or a model file. */
#include "core/nn/architectures.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_WEIGHTS = 500 * 1000 * 1000 };

stemd_status sd_model_read_stems(json_t *stems, stemd_model_info *info, stemd_error *error)
{
    size_t count = json_array_size(stems);
    if (count < 2 || count > STEMD_MAX_SOURCES)
        return stemd_fail(error, STEMD_ERR_MODEL, "\"stems\" must list 2 to %d names",
                          STEMD_MAX_SOURCES);
    for (size_t i = 0; i < count; i++) {
        const char *name = json_string_value(json_array_get(stems, i));
        /* Stem names become file names and URLs. */
        if (!name || !*name || strlen(name) >= STEMD_NAME_SIZE || strcmp(name, "residual") == 0 ||
            name[strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789_-")])
            return stemd_fail(error, STEMD_ERR_MODEL,
                              "a stem's name must be 1 to %d of a-z, 0-9, _ and -, and not "
                              "\"residual\"",
                              STEMD_NAME_SIZE - 1);
        for (size_t earlier = 0; earlier < i; earlier++)
            if (strcmp(name, info->stems[earlier]) == 0)
                return stemd_fail(error, STEMD_ERR_MODEL, "the stem \"%s\" is listed twice", name);
        snprintf(info->stems[info->stem_count++], STEMD_NAME_SIZE, "%s", name);
    }
    return STEMD_OK;
}

static size_t samples_in(double milliseconds, int rate)
{
    return (size_t)lround(milliseconds * rate / 1000);
}

static const char *broken_rule(const sd_model *model)
{
    if (model->rate < STEMD_MIN_RATE || model->rate > STEMD_MAX_RATE)
        return "\"rate\" must be from 8000 to 384000";
    if (model->window_ms < 8 || model->window_ms > 2048)
        return "\"window_ms\" must be from 8 to 2048";
    if (model->hop_ms < model->window_ms / 8 || model->hop_ms > model->window_ms / 2)
        return "\"hop_ms\" must be from an eighth to a half of the window";
    if (model->depth < 1 || model->depth > 8 || model->context < 0 || model->context > 16)
        return "\"depth\" must be from 1 to 8, and \"context\" at most 16";
    if (model->width < 32 || model->width % 32 ||
        model->width > (model->architecture == SD_PAPER_MLP ? 4096 : 256))
        return "\"width\" must be a multiple of 32, up to 256 (4096 for paper-mlp)";
    if (model->architecture != SD_PAPER_MLP &&
        samples_in(model->window_ms, model->rate) < 2 * SD_DUAL_PATH_BANDS)
        return "the window must be at least 512 samples";
    return nullptr;
}

static stemd_status configure(sd_model *model, stemd_error *error)
{
    const char *architecture, *window, *terms = "";
    int commercial_use = 0;
    json_t *stems;
    json_error_t problem;
    if (json_unpack_ex(model->settings, &problem, JSON_STRICT,
                       "{ss so si ss sF sF si si s?i s?s s?b}", "architecture", &architecture,
                       "stems", &stems, "rate", &model->rate, "window", &window, "window_ms",
                       &model->window_ms, "hop_ms", &model->hop_ms, "width", &model->width, "depth",
                       &model->depth, "context", &model->context, "terms", &terms, "commercial_use",
                       &commercial_use))
        return stemd_fail(error, STEMD_ERR_MODEL, "bad model settings: %s", problem.text);
    const char *windows = stemd_option_describe(STEMD_OPT_WINDOW)->choices;
    int architecture_index = sd_list_find(SD_ARCHITECTURES, architecture);
    int window_index = sd_list_find(windows, window);
    if (architecture_index < 0 || window_index < 0)
        return stemd_fail(error, STEMD_ERR_MODEL,
                          "\"architecture\" must be one of " SD_ARCHITECTURES
                          ", and \"window\" one of %s",
                          windows);
    model->architecture = (sd_architecture)architecture_index;
    model->window = (sd_window)window_index;
    snprintf(model->info.architecture, sizeof model->info.architecture, "%s", architecture);
    if (strlen(terms) >= sizeof model->info.terms)
        return stemd_fail(error, STEMD_ERR_MODEL, "\"terms\" must be under %zu bytes",
                          sizeof model->info.terms);
    snprintf(model->info.terms, sizeof model->info.terms, "%s", terms);
    model->info.commercial_use = commercial_use;
    SD_TRY(sd_model_read_stems(stems, &model->info, error));
    if (broken_rule(model))
        return stemd_fail(error, STEMD_ERR_MODEL, "%s", broken_rule(model));

    size_t bins = samples_in(model->window_ms, model->rate) / 2 + 1;
    static void (*const builders[])(sd_model *, size_t) = {[SD_DUAL_PATH] = sd_dual_path_build,
                                                           [SD_PAPER_MLP] = sd_paper_mlp_build,
                                                           [SD_POSTFILTER] = sd_postfilter_build};
    builders[model->architecture](model, bins);
    model->info.weights = model->tensors.weight_count;
    if (model->info.weights > MAX_WEIGHTS)
        return stemd_fail(error, STEMD_ERR_MODEL, "the model would have over %d weights",
                          MAX_WEIGHTS);
    model->weights = sd_arena_floats(&model->arena, model->info.weights);
    return model->arena.failed ? sd_out_of_memory(error) : STEMD_OK;
}

stemd_status sd_model_create(json_t *settings, sd_model **model, stemd_error *error)
{
    *model = calloc(1, sizeof **model);
    if (!*model)
        return sd_out_of_memory(error);
    (*model)->settings = json_incref(settings);
    stemd_status status = configure(*model, error);
    if (status) {
        sd_model_destroy(*model);
        *model = nullptr;
    }
    return status;
}

void sd_model_destroy(sd_model *model)
{
    if (!model)
        return;
    json_decref(model->settings);
    for (int i = 0; i < model->demucs.file_count; i++)
        sd_safetensors_close(&model->demucs.files[i]);
    sd_arena_free(&model->arena);
    free(model);
}

/* Loading holds the weights twice. */
size_t sd_model_bytes(const sd_model *model)
{
    if (model->architecture == SD_HTDEMUCS)
        return sd_demucs_bytes(&model->demucs);
    return model->info.shipped ? 0 : 2 * model->info.weights * sizeof(float);
}

sd_stft *sd_model_stft(const sd_model *model, int rate, sd_pool *pool)
{
    size_t size = samples_in(model->window_ms, rate);
    /* A post-filter knows nothing of pitch, so its window may be the nearest that is quick. */
    if (model->architecture == SD_POSTFILTER)
        return sd_stft_create(model->window, sd_fft_fast_size(size),
                              SD_MIN(samples_in(model->hop_ms, rate), size / 2), pool);
    return sd_stft_create(model->window, size, SD_MIN(samples_in(model->hop_ms, rate), size / 2),
                          pool);
}

/* An even number keeps two threads busy to the end. */
size_t sd_tile_count(size_t frames)
{
    size_t tiles = (frames + SD_TILE_FRAMES - 1) / SD_TILE_FRAMES;
    return tiles + (frames > SD_TILE_FRAMES * 3 / 4 && tiles % 2);
}

sd_tile_span sd_tile_span_of(size_t frames, size_t tile, size_t tiles)
{
    sd_tile_span span = {.first = frames * tile / tiles, .end = frames * (tile + 1) / tiles};
    span.from = span.first - SD_MIN(span.first, SD_TILE_MARGIN);
    span.frames = SD_MIN(span.end + SD_TILE_MARGIN, frames) - span.from;
    return span;
}

sd_pass *sd_model_passes(const sd_model *model, sd_pool *pool, sd_arena *arena)
{
    sd_pass *passes = sd_arena_alloc(arena, sd_pool_threads(pool), sizeof *passes);
    for (int thread = 0; passes && thread < sd_pool_threads(pool); thread++)
        sd_pass_alloc(&passes[thread], model->graphs, SD_TILE_FRAMES + 2 * SD_TILE_MARGIN, false,
                      arena);
    return passes;
}

void sd_model_band_sums(const sd_model *model, const float complex *a, const float complex *b,
                        size_t bins, float *sums)
{
    for (size_t band = 0; band < model->bands; band++) {
        float sum = 0;
        for (size_t k = model->band_start[band]; k < SD_MIN(model->band_start[band + 1], bins); k++)
            sum += crealf(a[k]) * crealf(b[k]) + cimagf(a[k]) * cimagf(b[k]);
        sums[band] += sum;
    }
}
