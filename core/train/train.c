/* The training loop. Each example is picked by the seed, the step and its place in the batch, and
 * gradients are summed in batch order, so neither threads nor resuming change the weights. */
#include "core/kernels/kernels.h"
#include "core/train/corpus.h"
#include "core/train/example.h"
#include "core/train/optimiser.h"

#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { VALIDATION_EXAMPLES = 96, MAX_BATCH = 256 };

typedef struct {
    const stemd_training *training;
    char checkpoint_path[PATH_MAX];
    sd_recipe recipe;
    sd_model *model;
    sd_checkpoint state;
    sd_pool *pool;
    sd_remixer remixer;
    sd_scene_pool scenes;
    sd_example *examples; /* one a thread */
    float *gradients;     /* one for each example of a batch */
    float *scratch;
    double losses[MAX_BATCH];
    sd_arena arena;
} trainer;

static const sd_tensor *counterpart(const sd_model *model, const sd_tensor *tensor)
{
    for (const sd_tensor *other = model->tensors.tensors;
         other < model->tensors.tensors + model->tensors.count; other++)
        if (strcmp(other->name, tensor->name) == 0 && other->rows == tensor->rows &&
            other->columns == tensor->columns)
            return other;
    return nullptr;
}

/* Takes every tensor that the earlier model has in the same shape. Layers that it lacks start
 * silent, so that a deeper model begins by doing what the shallower one did. */
static stemd_status inherit_weights(sd_model *model, const char *name, stemd_error *error)
{
    sd_model *earlier;
    SD_TRY(sd_model_find(name, &(stemd_runtime){.allow_model_path = true}, &earlier, error));
    bool fits = earlier->architecture == model->architecture && earlier->width == model->width;
    for (int t = 0; fits && t < model->tensors.count; t++) {
        const sd_tensor *tensor = &model->tensors.tensors[t], *old = counterpart(earlier, tensor);
        size_t bytes = tensor->rows * tensor->columns * sizeof(float);
        if (old)
            memcpy(model->weights + tensor->offset, earlier->weights + old->offset, bytes);
        else if (strstr(tensor->name, "out.weight"))
            memset(model->weights + tensor->offset, 0, bytes);
    }
    sd_model_destroy(earlier);
    return fits ? STEMD_OK
                : stemd_fail(error, STEMD_ERR_OPTION,
                             "\"start_from\" must name a model of the same architecture and width");
}

static stemd_status start_weights(trainer *run, stemd_error *error)
{
    if (!run->training->resume) {
        if (access(run->checkpoint_path, F_OK) == 0)
            return stemd_fail(error, STEMD_ERR_OPTION,
                              "%s holds an unfinished run: resume it, or delete it to start afresh",
                              run->checkpoint_path);
        sd_optimiser_start(run->model, (uint64_t)run->recipe.seed);
        if (run->recipe.start_from)
            SD_TRY(inherit_weights(run->model, run->recipe.start_from, error));
        run->state.moments = sd_arena_floats(&run->arena, 2 * run->model->info.weights);
        return run->arena.failed ? sd_out_of_memory(error) : STEMD_OK;
    }
    sd_model_destroy(run->model);
    SD_TRY(sd_model_load(run->checkpoint_path, &run->model, &run->state, error));
    if (!json_equal(run->model->settings, run->recipe.model_settings))
        return stemd_fail(error, STEMD_ERR_OPTION, "the checkpoint's model is not the recipe's");
    return STEMD_OK;
}

static stemd_status prepare_examples(trainer *run, stemd_error *error)
{
    if (run->model->architecture == SD_POSTFILTER)
        run->scenes = (sd_scene_pool){.recipe = &run->recipe, .model = run->model};
    else
        SD_TRY(sd_remixer_init(&run->remixer, run->training, &run->recipe, run->model,
                               sd_example_remix_frames(run->model, &run->recipe), run->pool,
                               error));
    run->examples = sd_arena_alloc(&run->arena, sd_pool_threads(run->pool), sizeof(sd_example));
    for (int thread = 0; run->examples && thread < sd_pool_threads(run->pool); thread++)
        if (run->scenes.model)
            sd_example_init_postfilter(&run->examples[thread], &run->scenes, &run->arena);
        else
            sd_example_init(&run->examples[thread], run->model, &run->remixer, thread, &run->arena);
    return STEMD_OK;
}

/* A slip of the hand must not replace a recipe or a recording. */
static stemd_status check_output(const char *path, stemd_error *error)
{
    struct stat facts;
    sd_model *old;
    if (stat(path, &facts) != 0 || (S_ISREG(facts.st_mode) && facts.st_size == 0))
        return STEMD_OK;
    if (sd_model_load(path, &old, nullptr, error) != STEMD_OK)
        return stemd_fail(error, STEMD_ERR_OPTION,
                          "%s is not a model, and would be overwritten; choose another name", path);
    sd_model_destroy(old);
    return STEMD_OK;
}

static stemd_status prepare(trainer *run, stemd_error *error)
{
    const stemd_training *training = run->training;
    snprintf(run->checkpoint_path, PATH_MAX, "%s.checkpoint", training->model_path);
    SD_TRY(check_output(training->model_path, error));
    SD_TRY(sd_recipe_read(training->recipe_path, &run->recipe, &run->model, error));
    if (training->steps)
        run->recipe.steps = training->steps;
    SD_TRY(start_weights(run, error));
    run->pool = sd_pool_create(training->threads);
    if (!run->pool)
        return sd_out_of_memory(error);
    SD_TRY(sd_corpus_load(training, &run->recipe, run->model->rate, error));
    SD_TRY(prepare_examples(run, error));
    run->gradients = sd_arena_floats(&run->arena, run->recipe.batch * run->model->info.weights);
    run->scratch = sd_arena_floats(&run->arena, sd_optimiser_scratch(run->model, &run->recipe));
    if (run->arena.failed)
        return sd_out_of_memory(error);
    /* Finding out now that the folder cannot be written is kinder than after the first hour. */
    return sd_model_save(run->model, &run->state, run->checkpoint_path, error);
}

static void learn_example(void *context, size_t index, int thread)
{
    trainer *run = context;
    float *gradient = run->gradients + index * run->model->info.weights;
    uint64_t seed =
        ((uint64_t)run->recipe.seed << 40) + (uint64_t)run->state.step * MAX_BATCH + index;
    memset(gradient, 0, run->model->info.weights * sizeof *gradient);
    run->losses[index] = sd_example_run(&run->examples[thread], seed, false, gradient);
}

static void validate_example(void *context, size_t index, int thread)
{
    trainer *run = context;
    run->losses[index] = sd_example_run(&run->examples[thread], index, true, nullptr);
}

static double mean_loss(trainer *run, size_t count, sd_task task)
{
    sd_pool_run(run->pool, count, task, run);
    double sum = 0;
    for (size_t i = 0; i < count; i++)
        sum += run->losses[i];
    return sum / (double)count;
}

static void update_weights(void *context, size_t, int)
{
    trainer *run = context;
    size_t count = run->model->info.weights;
    for (int i = 1; i < run->recipe.batch; i++)
        sd_kernels()->blend(run->gradients, (float)i / (float)(i + 1), run->gradients + i * count,
                            1 / (float)(i + 1), count);
    sd_optimiser_step(run->model, &run->recipe, &run->state, run->gradients, run->scratch);
}

static stemd_status stop(trainer *run, stemd_error *error)
{
    SD_TRY(sd_model_save(run->model, &run->state, run->checkpoint_path, error));
    return stemd_fail(error, STEMD_ERR_CANCELLED, "stopped at step %d; the checkpoint is %s",
                      run->state.step, run->checkpoint_path);
}

static stemd_status learn(trainer *run, stemd_error *error)
{
    const stemd_training *training = run->training;
    stemd_train_progress progress = {.steps = run->recipe.steps};
    size_t validation_examples = SD_MIN(VALIDATION_EXAMPLES, 16 * (size_t)run->recipe.batch);
    double started = sd_seconds();
    for (int done = 1; run->state.step < progress.steps; done++) {
        stemd_status made =
            run->scenes.model
                ? sd_scene_pool_advance(&run->scenes, training, run->state.step, run->pool, error)
                : STEMD_OK;
        if (made == STEMD_ERR_CANCELLED)
            return stop(run, error);
        SD_TRY(made);
        double loss = mean_loss(run, run->recipe.batch, learn_example);
        if (!isfinite(loss))
            return stemd_fail(error, STEMD_ERR_MODEL,
                              "training diverged at step %d; try a lower learning_rate",
                              run->state.step);
        sd_pool_run(run->pool, 1, update_weights, run);

        progress.step = run->state.step;
        progress.loss += (loss - progress.loss) / SD_MIN(done, 100);
        progress.seconds_left = (sd_seconds() - started) / done * (progress.steps - progress.step);
        bool due =
            progress.step % run->recipe.checkpoint_every == 0 || progress.step == progress.steps;
        bool cancelled = training->is_cancelled && training->is_cancelled(training->context);
        progress.validation_loss =
            due ? mean_loss(run, validation_examples, validate_example) : NAN;
        if (due)
            SD_TRY(sd_model_save(run->model, &run->state, run->checkpoint_path, error));
        if (training->on_progress)
            training->on_progress(training->context, &progress);
        if (cancelled)
            return stop(run, error);
    }
    SD_TRY(sd_model_save(run->model, nullptr, training->model_path, error));
    unlink(run->checkpoint_path);
    return STEMD_OK;
}

stemd_status stemd_train(const stemd_training *training, stemd_error *error)
{
    trainer *run = calloc(1, sizeof *run);
    if (!run)
        return sd_out_of_memory(error);
    run->training = training;
    stemd_status status = prepare(run, error);
    if (!status)
        status = learn(run, error);
    sd_arena_free(&run->arena);
    sd_remixer_free(&run->remixer);
    sd_scene_pool_free(&run->scenes);
    sd_pool_destroy(run->pool);
    sd_model_destroy(run->model);
    sd_recipe_free(&run->recipe);
    free(run);
    return status;
}
