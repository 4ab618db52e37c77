#include "core/source/network.h"

#include "core/kernels/kernels.h"
#include "core/nn/architectures.h"

#include <string.h>

/* Frames are heard a tile at a time, with a margin of context on each side. Tiles are about as long
 * as training excerpts, and do not depend on the thread count. */
enum { TILE = 208, MARGIN = 12 };

stemd_status sd_job_load_model(sd_job *job)
{
    const char *name =
        sd_job_text(job, STEMD_OPT_MODEL, job->model ? job->model->info.name : SD_DEFAULT_MODEL);
    return job->model ? STEMD_OK : sd_model_find(name, job->runtime, &job->model, job->error);
}

stemd_status sd_network_init(sd_network *network, sd_job *job, int rate)
{
    SD_TRY(sd_job_load_model(job));
    int threads = sd_pool_threads(job->pool);
    *network = (sd_network){job->model, .stft = sd_model_stft(job->model, rate, job->pool)};
    network->passes = sd_arena_alloc(&network->arena, threads, sizeof(sd_pass));
    for (int thread = 0; network->passes && thread < threads; thread++)
        sd_pass_alloc(&network->passes[thread], job->model->graphs, TILE + 2 * MARGIN, false,
                      &network->arena);
    size_t bins = network->stft ? network->stft->bins : 0;
    network->band_of_bin = sd_arena_alloc(&network->arena, bins, sizeof(uint32_t));
    network->gains = sd_arena_floats(&network->arena, threads * job->model->bands);
    if (!network->stft || network->arena.failed)
        return sd_out_of_memory(job->error);
    for (uint32_t k = 0, band = 0; k < bins; k++) {
        while (band + 1 < job->model->bands && k >= job->model->band_start[band + 1])
            band++;
        network->band_of_bin[k] = band;
    }
    return STEMD_OK;
}

void sd_network_free(sd_network *network)
{
    sd_stft_destroy(network->stft);
    sd_arena_free(&network->arena);
    network->stft = NULL;
}

static size_t mask_floats(const sd_model *model)
{
    return model->info.stem_count * model->bands;
}

sd_hearing sd_hearing_alloc(const sd_network *network, size_t length, sd_arena *arena)
{
    size_t frames = sd_stft_frames(network->stft, length);
    return (sd_hearing){frames, sd_arena_buffer(arena, frames * network->model->bands),
                        sd_arena_buffer(arena, frames * mask_floats(network->model))};
}

typedef struct {
    const sd_network *network;
    const sd_signal *signal;
    sd_hearing *hearing;
    size_t tiles, first_tile;
} listening;

static void measure_frame(void *context, size_t frame, int thread)
{
    const listening *run = context;
    const sd_network *network = run->network;
    float *power = run->hearing->power + frame * network->model->bands;
    memset(power, 0, network->model->bands * sizeof *power);
    for (int c = 0; c < run->signal->channels; c++) {
        const float complex *spectrum = sd_stft_frame(network->stft, run->signal->channel[c],
                                                      run->signal->length, frame, thread);
        sd_model_band_sums(network->model, spectrum, spectrum, network->stft->bins, power);
    }
}

static void run_dual_path(const sd_model *model, sd_pass *pass, sd_hearing *hearing, size_t first,
                          size_t end)
{
    size_t from = first - SD_MIN(first, MARGIN),
           frames = SD_MIN(end + MARGIN, hearing->frames) - from;
    sd_dual_path_features(model, hearing->power + from * model->bands, frames, pass->value[0]);
    const float *output = sd_graph_forward(model->graphs, model->weights, pass, frames);
    for (size_t frame = first; frame < end; frame++)
        sd_dual_path_masks(model, output + (frame - from) * mask_floats(model),
                           hearing->masks + frame * mask_floats(model));
}

static void run_paper_mlp(const sd_model *model, sd_pass *pass, sd_hearing *hearing, size_t first,
                          size_t end)
{
    float norms[TILE];
    for (int stem = 0; stem < model->graph_count; stem++) {
        for (size_t row = 0; row < end - first; row++)
            norms[row] = sd_paper_mlp_features(model, hearing->power, hearing->frames, first + row,
                                               pass->value[0] + row * model->graphs->width[0]);
        const float *output =
            sd_graph_forward(&model->graphs[stem], model->weights, pass, end - first);
        for (size_t row = 0; row < end - first; row++)
            sd_kernels()->blend(hearing->masks + (first + row) * mask_floats(model) +
                                    stem * model->bands,
                                0, output + row * model->bands, norms[row], model->bands);
    }
}

static void run_tile(void *context, size_t index, int thread)
{
    const listening *run = context;
    const sd_model *model = run->network->model;
    size_t tile = run->first_tile + index, frames = run->hearing->frames;
    (model->architecture == SD_DUAL_PATH ? run_dual_path : run_paper_mlp)(
        model, &run->network->passes[thread], run->hearing, frames * tile / run->tiles,
        frames * (tile + 1) / run->tiles);
}

stemd_status sd_network_run(const sd_network *network, sd_job *job, sd_hearing *hearing,
                            double share)
{
    size_t tiles = (hearing->frames + TILE - 1) / TILE,
           at_once = 3 * (size_t)sd_pool_threads(job->pool);
    /* An even number keeps two threads busy to the end. */
    listening run = {network, NULL, hearing,
                     .tiles = tiles + (hearing->frames > TILE * 3 / 4 && tiles % 2)};
    for (; run.first_tile < run.tiles; run.first_tile += at_once) {
        size_t count = SD_MIN(at_once, run.tiles - run.first_tile);
        SD_TRY(sd_job_advance(job, "network", share * (double)count / (double)run.tiles));
        sd_pool_run(job->pool, count, run_tile, &run);
    }
    return STEMD_OK;
}

/* The Wiener gains of estimated magnitudes. */
static void magnitudes_to_masks(const sd_model *model, sd_hearing *hearing)
{
    size_t floats = mask_floats(model);
    for (float *frame = hearing->masks; frame < hearing->masks + hearing->frames * floats;
         frame += floats)
        for (size_t band = 0; band < model->bands; band++) {
            float total = 0;
            for (size_t at = band; at < floats; at += model->bands)
                total += frame[at] = frame[at] * frame[at] + 1e-20F;
            for (size_t at = band; at < floats; at += model->bands)
                frame[at] /= total;
        }
}

stemd_status sd_network_listen(const sd_network *network, sd_job *job, const sd_signal *signal,
                               sd_hearing *hearing, double share)
{
    SD_TRY(sd_job_advance(job, "network", 0));
    sd_pool_run(job->pool, hearing->frames, measure_frame,
                &(listening){network, signal, .hearing = hearing});
    SD_TRY(sd_network_run(network, job, hearing, share));
    if (network->model->architecture == SD_PAPER_MLP)
        magnitudes_to_masks(network->model, hearing);
    return STEMD_OK;
}

void sd_hearing_shares(const sd_network *network, const sd_hearing *hearing, double *shares)
{
    const sd_model *model = network->model;
    double total = 1e-30;
    for (int k = 0; k < model->info.stem_count; k++) {
        shares[k] = 0;
        for (size_t frame = 0; frame < hearing->frames; frame++)
            shares[k] += sd_dot(hearing->power + frame * model->bands,
                                hearing->masks + frame * mask_floats(model) + k * model->bands,
                                model->bands);
        total += shares[k];
    }
    for (int k = 0; k < model->info.stem_count; k++)
        shares[k] /= total;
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
    size_t bins = network->stft->bins, pitch = sd_padded(bins);
    const float complex *whole = NULL;
    float *gains = network->gains + thread * model->bands;
    memset(spectra, 0, run->outputs * pitch * sizeof *spectra);
    for (const sd_selection *part = run->selections; part < run->selections + run->count; part++) {
        if (!whole || part->input != part[-1].input)
            whole = sd_stft_frame(network->stft, run->input->channel[part->input],
                                  run->input->length, frame, thread);
        const float *masks = part->hearing->masks + frame * mask_floats(model);
        for (unsigned rest = part->classes; rest; rest &= rest - 1)
            sd_kernels()->blend(gains, rest == part->classes ? 0 : 1,
                                masks + __builtin_ctz(rest) * model->bands, 1, model->bands);
        float complex *spectrum = spectra + part->output * pitch;
        for (size_t k = 0; k < bins; k++)
            spectrum[k] += gains[network->band_of_bin[k]] * whole[k];
    }
}

void sd_network_extract(const sd_network *network, const sd_signal *input,
                        const sd_selection *selections, int count, float *const *outputs)
{
    extraction run = {network, input, selections, count, .outputs = 0};
    for (int i = 0; i < count; i++)
        run.outputs = SD_MAX(run.outputs, selections[i].output + 1);
    sd_stft_synthesise(network->stft, selected_frame, &run, outputs, run.outputs, input->length);
}
