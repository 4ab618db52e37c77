#include "core/nn/masks.h"

#include "core/kernels/kernels.h"
#include "core/nn/architectures.h"

#include <string.h>

stemd_status sd_masks_prepare(sd_network *network, const sd_context *context)
{
    const sd_model *model = network->model;
    int threads = sd_pool_threads(context->pool);
    network->stft = sd_model_stft(model, network->rate, context->pool);
    network->passes = sd_model_passes(model, context->pool, &network->arena);
    size_t bins = network->stft ? network->stft->bins : 0;
    network->band_of_bin = sd_arena_alloc(&network->arena, bins, sizeof(uint32_t));
    network->gains = sd_arena_floats(&network->arena, threads * model->bands);
    if (!network->stft || network->arena.failed)
        return sd_out_of_memory(context->error);
    for (uint32_t k = 0, band = 0; k < bins; k++) {
        while (band + 1 < model->bands && k >= model->band_start[band + 1])
            band++;
        network->band_of_bin[k] = band;
    }
    return STEMD_OK;
}

static size_t mask_floats(const sd_model *model)
{
    return model->info.stem_count * model->bands;
}

sd_masks sd_masks_alloc(const sd_network *network, size_t length, sd_arena *arena)
{
    size_t frames = sd_stft_frames(network->stft, length);
    return (sd_masks){.frames = frames,
                      .power = sd_arena_buffer(arena, frames * network->model->bands),
                      .values = sd_arena_buffer(arena, frames * mask_floats(network->model))};
}

typedef struct {
    const sd_network *network;
    const sd_signal *signal;
    sd_masks *masks;
    size_t tiles, first_tile;
} inference;

static void measure_frame(void *context, size_t frame, int thread)
{
    const inference *run = context;
    const sd_network *network = run->network;
    float *power = run->masks->power + frame * network->model->bands;
    memset(power, 0, network->model->bands * sizeof *power);
    for (int c = 0; c < run->signal->channels; c++) {
        const float complex *spectrum = sd_stft_frame(network->stft, run->signal->channel[c],
                                                      run->signal->length, frame, thread);
        sd_model_band_sums(network->model, spectrum, spectrum, network->stft->bins, power);
    }
}

static void run_dual_path(const sd_model *model, sd_pass *pass, sd_masks *masks, sd_tile_span tile)
{
    sd_dual_path_features(model, masks->power + tile.from * model->bands, tile.frames,
                          pass->value[0]);
    const float *output = sd_graph_forward(model->graphs, model->weights, pass, tile.frames);
    for (size_t frame = tile.first; frame < tile.end; frame++)
        sd_dual_path_masks(model, output + (frame - tile.from) * mask_floats(model),
                           masks->values + frame * mask_floats(model));
}

static void run_paper_mlp(const sd_model *model, sd_pass *pass, sd_masks *masks, sd_tile_span tile)
{
    size_t first = tile.first, end = tile.end;
    float norms[SD_TILE_FRAMES];
    for (int stem = 0; stem < model->graph_count; stem++) {
        for (size_t row = 0; row < end - first; row++)
            norms[row] = sd_paper_mlp_features(model, masks->power, masks->frames, first + row,
                                               pass->value[0] + row * model->graphs->width[0]);
        const float *output =
            sd_graph_forward(&model->graphs[stem], model->weights, pass, end - first);
        for (size_t row = 0; row < end - first; row++)
            sd_kernels()->blend(masks->values + (first + row) * mask_floats(model) +
                                    stem * model->bands,
                                0, output + row * model->bands, norms[row], model->bands);
    }
}

static void run_tile(void *context, size_t index, int thread)
{
    const inference *run = context;
    const sd_model *model = run->network->model;
    (model->architecture == SD_DUAL_PATH ? run_dual_path : run_paper_mlp)(
        model, &run->network->passes[thread], run->masks,
        sd_tile_span_of(run->masks->frames, run->first_tile + index, run->tiles));
}

stemd_status sd_network_run(const sd_network *network, const sd_context *context, sd_masks *masks)
{
    sd_note_model(context, &network->model->info);
    size_t at_once = 3 * (size_t)sd_pool_threads(context->pool);
    inference run = {.network = network, .masks = masks, .tiles = sd_tile_count(masks->frames)};
    for (; run.first_tile < run.tiles; run.first_tile += at_once) {
        size_t count = SD_MIN(at_once, run.tiles - run.first_tile);
        SD_TRY(sd_progress(context, run.first_tile, run.tiles));
        sd_pool_run(context->pool, count, run_tile, &run);
    }
    return STEMD_OK;
}

/* The Wiener gains of estimated magnitudes. */
static void magnitudes_to_masks(const sd_model *model, sd_masks *masks)
{
    size_t floats = mask_floats(model);
    for (float *frame = masks->values; frame < masks->values + masks->frames * floats;
         frame += floats)
        for (size_t band = 0; band < model->bands; band++) {
            float total = 0;
            for (size_t at = band; at < floats; at += model->bands)
                total += frame[at] = frame[at] * frame[at] + 1e-20F;
            for (size_t at = band; at < floats; at += model->bands)
                frame[at] /= total;
        }
}

stemd_status sd_network_masks(const sd_network *network, const sd_context *context,
                              const sd_signal *signal, sd_masks *masks, sd_arena *arena)
{
    *masks = sd_masks_alloc(network, signal->length, arena);
    if (arena->failed)
        return sd_out_of_memory(context->error);
    sd_pool_run(context->pool, masks->frames, measure_frame,
                &(inference){.network = network, .signal = signal, .masks = masks});
    SD_TRY(sd_network_run(network, context, masks));
    if (network->model->architecture == SD_PAPER_MLP)
        magnitudes_to_masks(network->model, masks);
    return STEMD_OK;
}

typedef struct {
    const sd_network *network;
    const sd_signal *input;
    const sd_selection *selections;
    int count, outputs;
} extraction;

static void selected_frame(void *context, size_t frame, float complex *spectra, int thread)
{
    const extraction *run = context;
    const sd_network *network = run->network;
    const sd_model *model = network->model;
    size_t bins = network->stft->bins, stride = sd_padded(bins);
    const float complex *whole = nullptr;
    float *gains = network->gains + thread * model->bands;
    memset(spectra, 0, run->outputs * stride * sizeof *spectra);
    for (const sd_selection *part = run->selections; part < run->selections + run->count; part++) {
        if (!whole || part->input != part[-1].input)
            whole = sd_stft_frame(network->stft, run->input->channel[part->input],
                                  run->input->length, frame, thread);
        const float *masks = part->masks->values + frame * mask_floats(model);
        for (unsigned rest = part->classes; rest; rest &= rest - 1)
            sd_kernels()->blend(gains, rest == part->classes ? 0 : 1,
                                masks + __builtin_ctz(rest) * model->bands, 1, model->bands);
        float complex *spectrum = spectra + part->output * stride;
        for (size_t k = 0; k < bins; k++)
            spectrum[k] += gains[network->band_of_bin[k]] * whole[k];
    }
}

void sd_masks_apply(const sd_network *network, const sd_signal *input,
                    const sd_selection *selections, int count, float *const *outputs)
{
    extraction run = {
        .network = network, .input = input, .selections = selections, .count = count, .outputs = 0};
    for (int i = 0; i < count; i++)
        run.outputs = SD_MAX(run.outputs, selections[i].output + 1);
    sd_stft_synthesise(network->stft, selected_frame, &run, outputs, run.outputs, input->length);
}
