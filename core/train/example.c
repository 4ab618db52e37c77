#include "core/train/example.h"

#include "core/kernels/kernels.h"
#include "core/nn/architectures.h"

#include <math.h>
#include <string.h>

/* The paper's network learns from single frames; this many are taken from each mixture. */
enum { ROWS_PER_REMIX = 4 };

size_t sd_example_remix_frames(const sd_model *model, const sd_recipe *recipe)
{
    return model->architecture == SD_DUAL_PATH ? (size_t)recipe->frames
                                               : 4 * (size_t)model->context + ROWS_PER_REMIX;
}

void sd_example_init(sd_example *example, const sd_model *model, const sd_remixer *remixer,
                     int thread, sd_arena *arena)
{
    size_t frames = remixer->recipe->frames, points = frames * model->bands;
    size_t stems = model->info.stem_count;
    *example = (sd_example){
        .model = model,
        .remixer = remixer,
        .thread = thread,
        .mixture = sd_arena_alloc(arena, remixer->stft->bins, sizeof(float complex)),
        .power = sd_arena_floats(arena, remixer->frames * model->bands),
        .targets = sd_arena_floats(arena, 2 * stems * points),
        .masks = sd_arena_floats(arena, stems * points),
        .gradients = sd_arena_floats(arena, stems * points),
    };
    sd_pass_alloc(&example->pass, model->graphs, frames, true, arena);
}

/* Leaves one frame of the weighted sum of the parts in example->mixture, and its band powers. */
static void mix_frame(sd_example *example, const sd_remix *remix, const float *gains, size_t frame)
{
    size_t bins = example->remixer->stft->bins, bands = example->model->bands;
    for (int part = 0; part < remix->count; part++)
        sd_kernels()->blend((float *)example->mixture, part ? 1 : 0,
                            (const float *)(remix->spectra[part] + frame * bins),
                            gains ? gains[part] : 1, 2 * bins);
    memset(example->power + frame * bands, 0, bands * sizeof(float));
    sd_model_band_sums(example->model, example->mixture, example->mixture, bins,
                       example->power + frame * bands);
}

/* ---- dual-path ---- */

/* The error of masking the mixture x towards a part s is m^2 |x|^2 - 2 m Re(s x*) + |s|^2, which
 * band sums give exactly. Its root is taken once over the whole excerpt, which follows SDR, and
 * once at each point, so that quiet regions count too: demixing weighs those most. */
static double mask_loss(sd_example *example, unsigned stems, const float *cross, const float *own)
{
    enum { BANDS = SD_DUAL_PATH_BANDS };
    size_t points = example->remixer->frames * BANDS, stem_count = example->model->info.stem_count;
    const float *power = example->power;
    double energy = 1e-12, magnitude = 1e-6, total_error = 0, total_distance = 0;
    for (size_t i = 0; i < points; i++) {
        energy += power[i];
        magnitude += sqrtf(power[i]);
    }
    float least = (float)(1e-8 * energy / (double)points), by_total = 0;
    /* The first pass finds the total error, which the second pass's gradients need. */
    for (int pass = 0; pass < 2; pass++) {
        for (size_t i = 0; i < points; i++) {
            size_t first = i / BANDS * stem_count * BANDS + i % BANDS;
            float mask = 0;
            for (unsigned rest = stems; rest; rest &= rest - 1)
                mask += example->masks[first + __builtin_ctz(rest) * BANDS];
            float half_gradient = mask * power[i] - (cross ? cross[i] : 0);
            float error = mask * half_gradient + (cross ? own[i] - mask * cross[i] : 0);
            error = SD_MAX(error, 0) + 1e-4F * power[i] + least;
            if (pass == 0) {
                total_error += error;
                total_distance += sqrtf(error);
                continue;
            }
            float gradient = half_gradient * (by_total + 1 / (sqrtf(error) * (float)magnitude));
            for (unsigned rest = stems; rest; rest &= rest - 1)
                example->gradients[first + __builtin_ctz(rest) * BANDS] = gradient;
        }
        by_total = (float)(1 / sqrt(total_error * energy));
    }
    return sqrt(total_error / energy) + total_distance / magnitude;
}

static double run_dual_path(sd_example *example, sd_random *random, bool validation,
                            float *gradient)
{
    const sd_model *model = example->model;
    const sd_remix *remix = sd_remix_draw(example->remixer, random, validation, example->thread);
    size_t frames = example->remixer->frames, bins = example->remixer->stft->bins;
    size_t points = frames * model->bands, scores = model->info.stem_count * model->bands;
    memset(example->targets, 0, 2 * remix->count * points * sizeof(float));
    for (size_t frame = 0; frame < frames; frame++) {
        mix_frame(example, remix, nullptr, frame);
        for (int part = 0; part < remix->count; part++) {
            const float complex *own = remix->spectra[part] + frame * bins;
            float *cross = example->targets + 2 * part * points + frame * model->bands;
            sd_model_band_sums(model, own, example->mixture, bins, cross);
            sd_model_band_sums(model, own, own, bins, cross + points);
        }
    }
    sd_dual_path_features(model, example->power, frames, example->pass.value[0]);
    const float *output = sd_graph_forward(model->graphs, model->weights, &example->pass, frames);
    for (size_t at = 0; at < frames * scores; at += scores)
        sd_dual_path_masks(model, output + at, example->masks + at);

    double loss = 0;
    unsigned silent = (1U << model->info.stem_count) - 1;
    for (int part = 0; part < remix->count; part++) {
        const float *cross = example->targets + 2 * part * points;
        loss += mask_loss(example, remix->stems[part], cross, cross + points);
        silent &= ~remix->stems[part];
    }
    if (silent)
        loss += mask_loss(example, silent, nullptr, nullptr);
    if (!gradient)
        return loss;
    float *output_gradient = example->pass.gradient[model->graphs->layer_count];
    for (size_t at = 0; at < frames * scores; at += scores)
        sd_dual_path_masks_backward(model, example->masks + at, example->gradients + at,
                                    output_gradient + at);
    sd_graph_backward(model->graphs, model->weights, &example->pass, frames, gradient);
    return loss;
}

/* ---- paper-mlp ---- */

/* One row of the batch: the input of IDLMA equation 25, and each stem's target of IDLMA
 * equation 26. */
static void draw_row(sd_example *example, const sd_remix *remix, sd_random *random, size_t row)
{
    const sd_model *model = example->model;
    size_t bins = model->bands, rows = example->remixer->recipe->frames;
    size_t reach = 2 * (size_t)model->context, middle = reach + row % ROWS_PER_REMIX;
    float gains[STEMD_MAX_SOURCES];
    for (int part = 0; part < remix->count; part++)
        gains[part] = (float)sd_random_uniform(random, 0.05, 1);
    for (size_t frame = middle - reach; frame <= middle + reach; frame += 2)
        mix_frame(example, remix, gains, frame);
    float norm = sd_paper_mlp_features(model, example->power, example->remixer->frames, middle,
                                       example->pass.value[0] + row * model->graphs->width[0]);
    for (int stem = 0; stem < model->info.stem_count; stem++) {
        float *target = example->targets + (stem * rows + row) * bins;
        memset(target, 0, bins * sizeof *target);
        for (int part = 0; part < remix->count; part++)
            for (size_t k = 0; remix->stems[part] == 1U << stem && k < bins; k++)
                target[k] =
                    gains[part] * sqrtf(sd_power(remix->spectra[part][middle * bins + k])) / norm;
    }
}

/* IDLMA equation 27. */
static double ggd_loss(const float *target, const float *output, float *gradient, size_t count,
                       float beta)
{
    const float delta2 = 1e-5F;
    double loss = 0;
    for (size_t i = 0; i < count; i++) {
        float raised = powf(output[i], beta);
        float ratio = (powf(target[i], beta) + delta2) / (raised + delta2);
        loss += ratio - logf(ratio);
        gradient[i] = output[i] > 0 ? (1 - ratio) / (raised + delta2) * beta * raised / output[i] /
                                          (float)count
                                    : 0;
    }
    return loss / (double)count;
}

static double run_paper_mlp(sd_example *example, sd_random *random, bool validation,
                            float *gradient)
{
    const sd_model *model = example->model;
    const sd_recipe *recipe = example->remixer->recipe;
    size_t rows = recipe->frames, points = rows * model->bands;
    const sd_remix *remix = nullptr;
    for (size_t row = 0; row < rows; row++) {
        if (row % ROWS_PER_REMIX == 0)
            remix = sd_remix_draw(example->remixer, random, validation, example->thread);
        draw_row(example, remix, random, row);
    }
    double loss = 0;
    for (int stem = 0; stem < model->graph_count; stem++) {
        const sd_graph *graph = &model->graphs[stem];
        const float *output = sd_graph_forward(graph, model->weights, &example->pass, rows);
        loss += ggd_loss(example->targets + stem * points, output,
                         example->pass.gradient[graph->layer_count], points, (float)recipe->beta);
        if (gradient)
            sd_graph_backward(graph, model->weights, &example->pass, rows, gradient);
    }
    return loss;
}

/* ---- post-filter ---- */

void sd_example_init_postfilter(sd_example *example, const sd_scene_pool *scenes, sd_arena *arena)
{
    *example = (sd_example){.model = scenes->model, .scenes = scenes};
    sd_pass_alloc(&example->pass, scenes->model->graphs, scenes->recipe->frames, true, arena);
}

/* As for masks, the error's root is taken over the whole excerpt and at each point. Both are
 * relative to the best that the source has without the post-filter, so that keeping a clean track
 * clean counts as much as cleaning a poor one. */
static double run_postfilter(sd_example *example, sd_random *random, bool validation,
                             float *gradient)
{
    enum { BANDS = SD_POSTFILTER_BANDS, OUTPUTS = SD_POSTFILTER_OUTPUTS };
    const float least_of_excerpt = 0.05F, least_of_point = 1e-5F, point_weight = 0.5F;
    const sd_model *model = example->model;
    const sd_pooled_source *source = sd_scene_pool_draw(example->scenes, random, validation);
    size_t frames = example->scenes->recipe->frames, points = frames * BANDS;
    size_t first = sd_random_below(random, source->statistics.frames - frames + 1);
    sd_postfilter_features(&source->statistics, first, frames, example->pass.value[0]);
    const float *output = sd_graph_forward(model->graphs, model->weights, &example->pass, frames);
    float *output_gradient = example->pass.gradient[model->graphs->layer_count];
    float by_point = point_weight / source->error_magnitude / (float)points, by_total = 0;
    double power = 0, magnitude = 0, root = 0;
    /* The first pass finds the total error, which the second pass's gradients need. */
    for (int pass = 0; pass < 1 + (gradient != nullptr); pass++) {
        for (size_t i = 0; i < points; i++) {
            sd_gains gains = sd_postfilter_gains(output + i * OUTPUTS), by_gains;
            float error =
                least_of_point * source->error_power +
                sd_postfilter_error(sd_band_products(&source->statistics, first + i / BANDS),
                                    i % BANDS, gains, &by_gains);
            if (pass == 0) {
                power += error;
                magnitude += sqrtf(error);
                continue;
            }
            float factor = by_total + by_point / sqrtf(error);
            by_gains = (sd_gains){
                .g = factor * by_gains.g, .a = factor * by_gains.a, .b = factor * by_gains.b};
            sd_postfilter_gains_backward(output + i * OUTPUTS, gains, by_gains,
                                         output_gradient + i * OUTPUTS);
        }
        root = sqrt(power / (double)points / source->error_power + least_of_excerpt);
        by_total = (float)(1 / (root * (double)points * source->error_power));
    }
    if (gradient)
        sd_graph_backward(model->graphs, model->weights, &example->pass, frames, gradient);
    return root + by_point * magnitude;
}

double sd_example_run(sd_example *example, uint64_t seed, bool validation, float *gradient)
{
    sd_random random = {seed};
    random.state = sd_random_bits(&random);
    static double (*const runs[])(sd_example *, sd_random *, bool,
                                  float *) = {[SD_DUAL_PATH] = run_dual_path,
                                              [SD_PAPER_MLP] = run_paper_mlp,
                                              [SD_POSTFILTER] = run_postfilter};
    return runs[example->model->architecture](example, &random, validation, gradient);
}
