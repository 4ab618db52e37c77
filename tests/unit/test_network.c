/* Gradients of each architecture with its loss, and model files. */
#include "core/train/corpus.h"
#include "core/train/example.h"
#include "core/train/optimiser.h"
#include "tests/support/audio_files.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char *const DUAL_PATH =
    "\"architecture\": \"dual-path\", \"window_ms\": 64, \"hop_ms\": 32";
static const char *const PAPER_MLP =
    "\"architecture\": \"paper-mlp\", \"window_ms\": 8, \"hop_ms\": 4, \"context\": 1";

static void read_recipe(const char *architecture, sd_recipe *recipe, sd_model **model)
{
    FILE *file = open_file("recipe.json", "we");
    fprintf(file,
            "{\"format\": 1, \"training\": {\"steps\": 1, \"frames\": 36, \"beta\": 1.5},"
            "\"model\": {%s, \"stems\": [\"a\", \"b\", \"c\"], \"rate\": 8000, \"window\": "
            "\"hann\", \"width\": 32, \"depth\": 1},"
            "\"sets\": {\"a\": {\"stems\": [\"a\"], \"files\": {\"s0.wav\": 1}, \"semitones\": 3},"
            "\"b\": {\"stems\": [\"b\"], \"files\": {\"s0.wav\": 1}}},"
            "\"scenes\": [{\"reverb\": 1, \"parts\": [{\"set\": \"a\"}, {\"set\": \"b\"}]}]}",
            architecture);
    fclose(file);
    stemd_error error;
    assert_int_equal(sd_recipe_read("recipe.json", recipe, model, &error), STEMD_OK);
    sd_optimiser_start(*model, 5);
}

/* The loss's slope along one tensor's own gradient must be that gradient's length. */
static void check_tensor(sd_example *example, sd_model *model, const sd_tensor *tensor,
                         const float *gradient, double step)
{
    int count = (int)(tensor->rows * tensor->columns);
    float *weights = model->weights + tensor->offset;
    gradient += tensor->offset;
    double length = sqrt(sd_dot(gradient, gradient, count)), losses[3];
    static const double moves[] = {1, -2, 1};
    for (int i = 0; i < 3; i++) {
        for (int k = 0; length > 0 && k < count; k++)
            weights[k] += (float)(moves[i] * step * gradient[k] / length);
        losses[i] = i < 2 ? sd_example_run(example, 7, false, nullptr) : 0;
    }
    double slope = (losses[0] - losses[1]) / (2 * step);
    if (!(length > 0 && fabs(slope - length) < 0.02 * length))
        fail_msg("%s: the slope is %g, the gradient says %g", tensor->name, slope, length);
}

static void check_tensors(sd_example *example, sd_model *model, double step, sd_arena *arena)
{
    float *gradient = sd_arena_floats(arena, model->info.weights);
    sd_example_run(example, 7, false, gradient);
    for (int t = 0; t < model->tensors.count; t++)
        check_tensor(example, model, &model->tensors.tensors[t], gradient, step);
}

static void check_gradients(const char *architecture, bool positive, double step)
{
    sd_recipe recipe;
    sd_model *model;
    sd_remixer remixer;
    sd_example example;
    sd_arena arena = {};
    stemd_error error;
    stemd_warnings warnings = {};
    test_audio sweeps = make_sweeps(8000, 1, 24000);
    write_stems(&sweeps, 1, "wav", &warnings);
    read_recipe(architecture, &recipe, &model);
    for (size_t i = 0; positive && i < model->info.weights; i++)
        model->weights[i] = 0.2F * fabsf(model->weights[i]) + 0.01F;
    stemd_training training = {.data_dirs = (const char *[]){"."}, .data_dir_count = 1};
    assert_int_equal(sd_corpus_load(&training, &recipe, model->rate, &error), STEMD_OK);
    assert_int_equal(sd_remixer_init(&remixer, &training, &recipe, model,
                                     sd_example_remix_frames(model, &recipe), nullptr, &error),
                     STEMD_OK);
    sd_example_init(&example, model, &remixer, 0, &arena);
    check_tensors(&example, model, step, &arena);
    sd_arena_free(&arena);
    sd_remixer_free(&remixer);
    sd_model_destroy(model);
    sd_recipe_free(&recipe);
}

static void dual_path_gradients_match_finite_differences(void **)
{
    check_gradients(DUAL_PATH, false, 0.003);
}

/* Positive weights keep the outputs clear of zero, where equation 27 is too steep to difference. */
static void paper_mlp_gradients_match_finite_differences(void **)
{
    check_gradients(PAPER_MLP, true, 0.001);
}

static void postfilter_gradients_match_finite_differences(void **)
{
    static const char text[] =
        "{\"format\": 1, \"training\": {\"steps\": 1, \"frames\": 36, \"pool_scenes\": 1},"
        "\"model\": {\"architecture\": \"post-filter\", \"stems\": [\"source\", \"rest\"],"
        "\"rate\": 8000, \"window\": \"sine\", \"window_ms\": 64, \"hop_ms\": 32, \"width\": 32,"
        "\"depth\": 1}, \"sets\": {\"a\": {\"stems\": [\"source\"], \"files\": {\"s0.wav\": 1},"
        "\"semitones\": 5}}, \"scenes\": [{\"capture\": \"close\", \"seconds\": [2, 2],"
        "\"t60\": [0.2, 0.2], \"distance\": [0.2, 0.2], \"spacing\": [1, 1], \"moving\": 1,"
        "\"noise_db\": [-30, -30], \"parts\": [{\"set\": \"a\"}, {\"set\": \"a\"}]}]}";
    FILE *file = open_file("recipe.json", "we");
    fputs(text, file);
    fclose(file);
    test_audio sweeps = make_sweeps(8000, 1, 24000);
    write_stems(&sweeps, 1, "wav", &(stemd_warnings){});
    sd_recipe recipe;
    sd_model *model;
    stemd_error error;
    assert_int_equal(sd_recipe_read("recipe.json", &recipe, &model, &error), STEMD_OK);
    sd_optimiser_start(model, 5);
    stemd_training training = {.data_dirs = (const char *[]){"."}, .data_dir_count = 1};
    assert_int_equal(sd_corpus_load(&training, &recipe, model->rate, &error), STEMD_OK);
    sd_scene_pool scenes = {.recipe = &recipe, .model = model};
    assert_int_equal(sd_scene_pool_advance(&scenes, &training, 0, nullptr, &error), STEMD_OK);
    sd_arena arena = {};
    sd_example example;
    sd_example_init_postfilter(&example, &scenes, &arena);
    check_tensors(&example, model, 0.003, &arena);
    sd_arena_free(&arena);
    sd_scene_pool_free(&scenes);
    sd_model_destroy(model);
    sd_recipe_free(&recipe);
}

static void a_model_file_reads_back_whole_or_not_at_all(void **)
{
    static char bytes[1 << 18];
    sd_recipe recipe;
    sd_model *model, *copy;
    stemd_error error;
    read_recipe(PAPER_MLP, &recipe, &model);
    assert_int_equal(sd_model_save(model, nullptr, "m.safetensors", &error), STEMD_OK);
    FILE *file = open_file("m.safetensors", "rbe");
    size_t size = fread(bytes, 1, sizeof bytes, file),
           weight_bytes = model->info.weights * sizeof(float);
    fclose(file);
    assert_int_equal(sd_model_parse(bytes, size, &copy, nullptr, &error), STEMD_OK);
    assert_memory_equal(copy->weights, model->weights, weight_bytes);
    sd_model_destroy(copy);

    sd_random random = {4};
    for (int trial = 0; trial < 300; trial++) {
        size_t at = sd_random_below(&random, trial % 2 ? size : size - weight_bytes);
        char flip = (char)(1 << sd_random_below(&random, 8));
        assert_int_equal(sd_model_parse(bytes, at, &copy, nullptr, &error), STEMD_ERR_MODEL);
        bytes[at] ^= flip;
        if (sd_model_parse(bytes, size, &copy, nullptr, &error) == STEMD_OK)
            assert_memory_equal(copy->weights, model->weights, weight_bytes);
        sd_model_destroy(copy);
        bytes[at] ^= flip;
    }
    char *rate = strstr(bytes + 8, "rate") + strlen("rate\\\":");
    rate[2]++;
    assert_int_equal(sd_model_parse(bytes, size, &copy, nullptr, &error), STEMD_ERR_MODEL);
    assert_non_null(strstr(error.message, "wrong checksum"));
    char *version = strstr(bytes + 8, "\"stemd_format\":\"2\"");
    version[strlen("\"stemd_format\":\"")] = '3';
    assert_int_equal(sd_model_parse(bytes, size, &copy, nullptr, &error), STEMD_ERR_MODEL);
    assert_non_null(strstr(error.message, "format 3"));
    sd_model_destroy(model);
    sd_recipe_free(&recipe);
}

int main()
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(dual_path_gradients_match_finite_differences),
        cmocka_unit_test(paper_mlp_gradients_match_finite_differences),
        cmocka_unit_test(postfilter_gradients_match_finite_differences),
        cmocka_unit_test(a_model_file_reads_back_whole_or_not_at_all),
    };
    return cmocka_run_group_tests(tests, enter_scratch_folder, leave_scratch_folder);
}
