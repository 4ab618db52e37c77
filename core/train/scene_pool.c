#include "core/train/scene_pool.h"

#include "core/base/assignment.h"
#include "core/stages/chain.h"
#include "core/train/live_scene.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { BANDS = SD_POSTFILTER_BANDS, POOL_PER_VALIDATION = 16, MOST_ATTEMPTS = 200, WAVE = 8 };

/* A shared mixture whose estimates gain under this many dB has had its sources confused, and there
 * is no telling which the network should give. */
static const double LEAST_GAIN_DB = 2;

/* The output misses the truth by e - (1 - g) x - g a u - g b v. */
float sd_postfilter_error(const sd_band_row *p, size_t band, sd_gains gains, sd_gains *gradient)
{
    float x = 1 - gains.g, u = gains.g * gains.a, v = gains.g * gains.b;
    float by_x = x * p[SD_XX][band] + u * p[SD_XU][band] + v * p[SD_XV][band] - p[SD_XE][band];
    float by_u = x * p[SD_XU][band] + u * p[SD_UU][band] + v * p[SD_UV][band] - p[SD_UE][band];
    float by_v = x * p[SD_XV][band] + u * p[SD_UV][band] + v * p[SD_VV][band] - p[SD_VE][band];
    *gradient = (sd_gains){
        .g = gains.a * by_u + gains.b * by_v - by_x, .a = gains.g * by_u, .b = gains.g * by_v};
    float error = p[SD_EE][band] + x * (by_x - p[SD_XE][band]) + u * (by_u - p[SD_UE][band]) +
                  v * (by_v - p[SD_VE][band]);
    return SD_MAX(error, 0);
}

/* Returns the better estimate's gain over the mixture, in dB. */
static double measure_errors(sd_pooled_source *source)
{
    static const sd_gains plain[] = {{.g = 1}, {.g = 1, .a = 1}, {.g = 1, .b = 1}};
    const sd_band_statistics *statistics = &source->statistics;
    double powers[SD_COUNT(plain)] = {}, points = (double)statistics->frames * BANDS;
    source->error_power = INFINITY;
    for (size_t i = 0; i < SD_COUNT(plain); i++) {
        double magnitude = 0;
        for (size_t at = 0; at < statistics->frames * BANDS; at++) {
            float error = sd_postfilter_error(sd_band_products(statistics, at / BANDS), at % BANDS,
                                              plain[i], &(sd_gains){});
            powers[i] += error / points;
            magnitude += sqrtf(error) / points;
        }
        if (powers[i] < source->error_power) {
            source->error_power = (float)powers[i] + 1e-12F;
            source->error_magnitude = (float)magnitude + 1e-6F;
        }
    }
    return 10 * log10(powers[0] / fmin(powers[1], powers[2]));
}

typedef struct {
    const sd_model *model;
    const sd_live_scene *live;
    const sd_plan *plan;
    sd_pooled_scene *out;
    sd_arena *arena;
    stemd_error *error;
} observation;

/* A track should lose only the sources that have tracks of their own. */
static void find_true_track(const observation *run, int track, const sd_signal *truth)
{
    int input = run->plan->inputs[track];
    for (int k = 0; k < run->plan->channels; k++) {
        const sd_signal *heard =
            k == track ? &run->live->mix : &run->live->images[run->plan->inputs[k]];
        sd_signal channel = sd_signal_channel(heard, input);
        sd_signal_blend(nullptr, truth, 1, &channel, k == track ? 1 : -1);
    }
}

/* Unnamed sources come out in any order. */
static void match_sources(const observation *run, const sd_candidates *sources, int *source_of)
{
    sd_scores scores = {};
    for (int k = 0; k < run->live->sources; k++)
        for (int n = 0; n < run->live->sources; n++)
            for (int c = 0; c < run->live->mix.channels; c++)
                scores.of[k][n] += sd_dot(sources[k].first.channel[c],
                                          run->live->images[n].channel[c], run->live->mix.length);
    sd_best_assignment(&scores, run->live->sources, source_of);
}

static stemd_status observe(void *context, sd_candidates *sources, int count, const float *scales)
{
    const observation *run = context;
    const sd_live_scene *live = run->live;
    bool tracks = run->plan->close_tracks;
    int source_of[STEMD_MAX_SOURCES];
    if (!tracks)
        match_sources(run, sources, source_of);
    for (int k = 0; k < count; k++) {
        sd_signal *truth = &sources[k].truth;
        *truth = sd_signal_alloc(run->arena, sources[k].mix.channels, live->mix.length);
        if (run->arena->failed)
            return sd_out_of_memory(run->error);
        if (tracks)
            find_true_track(run, k, truth);
        else if (k < live->sources)
            sd_signal_blend(nullptr, truth, 0, &live->images[source_of[k]], 1);
        else
            sd_signal_remainder(nullptr, truth, &live->mix, live->images, live->sources);
        sd_signal_blend(nullptr, truth, 0, truth, scales[tracks ? k : 0]);
    }
    sd_band_statistics statistics[STEMD_MAX_SOURCES];
    sd_stft *stft = sd_model_stft(run->model, live->rate, nullptr);
    if (stft)
        sd_postfilter_measure(run->model, stft, sources, count, statistics, &run->out->arena);
    sd_stft_destroy(stft);
    if (!stft || run->out->arena.failed)
        return sd_out_of_memory(run->error);
    double gain_db = 0;
    for (int k = 0; k < count; k++) {
        run->out->sources[k].statistics = statistics[k];
        gain_db += measure_errors(&run->out->sources[k]) / count;
    }
    run->out->count = tracks || gain_db > LEAST_GAIN_DB ? count : 0;
    return STEMD_OK;
}

static stemd_status make_plan(const sd_context *context, const sd_live_scene *live,
                              sd_request *request, stemd_options *options, sd_plan *plan,
                              sd_arena *arena)
{
    char sources[16];
    snprintf(sources, sizeof sources, "%d", live->sources);
    SD_TRY(stemd_options_set(options, "method",
                             live->sources > live->mix.channels ? "cacgmm" : "ilrma",
                             context->error));
    SD_TRY(stemd_options_set(options, "sources", sources, context->error));
    SD_TRY(
        sd_request_open(request, options, context->report->runtime, live->tracks, context->error));
    sd_scene scene = {.rate = live->rate,
                      .channels = live->mix.channels,
                      .separate_files = live->tracks,
                      .block = live->mix.length};
    sd_survey survey;
    sd_survey_init(&survey, scene.channels, scene.rate, live->tracks, arena);
    if (arena->failed)
        return sd_out_of_memory(context->error);
    SD_TRY(sd_begin_stage(context, "scene", 0));
    SD_TRY(sd_survey_add(&survey, context, &live->mix));
    SD_TRY(sd_scene_measure(context, &survey, &request->classifier, &scene));
    return sd_plan_make(request, &scene, plan, context->error);
}

/* Leaves `out` empty if a job on this scene would not reach the post-filter that it was drawn for.
 */
static stemd_status try_scene(const sd_scene_pool *pool, sd_random *random, bool validation,
                              sd_pooled_scene *out, sd_arena *arena, stemd_error *error)
{
    sd_live_scene live;
    struct {
        stemd_options options;
        stemd_result result;
        sd_plan plan;
    } *job = sd_arena_alloc(arena, 1, sizeof *job);
    if (!job ||
        !sd_live_scene_draw(pool->recipe, pool->model->rate, random, validation, &live, arena))
        return sd_out_of_memory(error);
    job->result.method = "the plan";
    sd_report report = {.runtime = &(stemd_runtime){}, .result = &job->result};
    sd_context context = {.error = error, .report = &report};
    sd_request request = {};
    sd_chain chain = {};
    stemd_status status = make_plan(&context, &live, &request, &job->options, &job->plan, arena);
    if (!status)
        status = sd_chain_init(&chain, &job->plan, &context, 0);
    observation watcher = {.model = pool->model,
                           .live = &live,
                           .plan = &job->plan,
                           .out = out,
                           .arena = arena,
                           .error = error};
    chain.observer = observe;
    chain.observer_context = &watcher;
    sd_signal stems[STEMD_MAX_IMAGES];
    if (!status && job->plan.close_tracks == live.tracks)
        status = sd_chain_run(&chain, &(sd_block){.fresh = live.mix, .last = true, .arena = arena},
                              stems);
    sd_chain_free(&chain);
    sd_request_free(&request);
    free(job->result.costs);
    return status;
}

typedef struct {
    sd_scene_pool *pool;
    int64_t first; /* scenes for validation have negative numbers */
    stemd_error errors[WAVE];
} making;

static void make_scene(void *context, size_t index, int)
{
    making *run = context;
    const sd_recipe *recipe = run->pool->recipe;
    int64_t number = run->first + (int64_t)index;
    sd_pooled_scene *out =
        &run->pool
             ->scenes[number < 0 ? recipe->pool_scenes - 1 - number : number % recipe->pool_scenes];
    stemd_error *error = &run->errors[index];
    sd_random random = {((uint64_t)recipe->seed << 40) + (uint64_t)number};
    random.state = sd_random_bits(&random);
    out->count = 0;
    for (int attempt = 0; !out->count && !error->status; attempt++) {
        sd_arena arena = {};
        sd_arena_free(&out->arena);
        error->status =
            attempt < MOST_ATTEMPTS
                ? try_scene(run->pool, &random, number < 0, out, &arena, error)
                : stemd_fail(error, STEMD_ERR_INPUT,
                             "bad recipe: its scenes leave nothing for a post-filter to do");
        sd_arena_free(&arena);
    }
}

static stemd_status make_scenes(sd_scene_pool *pool, const stemd_training *training, int64_t first,
                                int64_t end, sd_pool *threads, stemd_error *error)
{
    for (; first < end; first += WAVE) {
        making run = {.pool = pool, .first = first};
        if (training->is_cancelled && training->is_cancelled(training->context))
            return stemd_fail(error, STEMD_ERR_CANCELLED, "cancelled");
        sd_pool_run(threads, (size_t)SD_MIN(WAVE, end - first), make_scene, &run);
        for (int i = 0; i < WAVE; i++)
            if (run.errors[i].status)
                return (*error = run.errors[i]).status;
    }
    return STEMD_OK;
}

stemd_status sd_scene_pool_advance(sd_scene_pool *pool, const stemd_training *training, int step,
                                   sd_pool *threads, stemd_error *error)
{
    int size = pool->recipe->pool_scenes, wave = SD_MIN(WAVE, size);
    if (!pool->scenes) {
        int validation = 1 + size / POOL_PER_VALIDATION;
        pool->scenes = calloc(size + validation, sizeof *pool->scenes);
        if (!pool->scenes)
            return sd_out_of_memory(error);
        pool->validation_scenes = validation;
        SD_TRY(make_scenes(pool, training, -validation, 0, threads, error));
    }
    /* Scenes come a wave at a time, so that threads can share them. */
    int64_t end = size + step / pool->recipe->steps_per_scene / wave * wave;
    SD_TRY(make_scenes(pool, training, SD_MAX(pool->made, end - size), end, threads, error));
    pool->made = end;
    return STEMD_OK;
}

void sd_scene_pool_free(sd_scene_pool *pool)
{
    for (int i = 0; pool->scenes && i < pool->recipe->pool_scenes + pool->validation_scenes; i++)
        sd_arena_free(&pool->scenes[i].arena);
    free(pool->scenes);
}

const sd_pooled_source *sd_scene_pool_draw(const sd_scene_pool *pool, sd_random *random,
                                           bool validation)
{
    size_t size = pool->recipe->pool_scenes;
    const sd_pooled_scene *scene =
        &pool->scenes[validation ? size + sd_random_below(random, pool->validation_scenes)
                                 : sd_random_below(random, size)];
    return &scene->sources[sd_random_below(random, scene->count)];
}
