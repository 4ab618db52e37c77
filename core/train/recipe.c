#include "core/train/recipe.h"

#include <stdlib.h>
#include <string.h>

#define BAD_RECIPE(...) stemd_fail(error, STEMD_ERR_INPUT, "bad recipe: " __VA_ARGS__)

static bool within(double value, double low, double high)
{
    return value >= low && value <= high;
}

static stemd_status read_set(json_t *json, const stemd_model_info *info, sd_set *set,
                             stemd_error *error)
{
    json_t *stems, *files, *item;
    json_error_t problem;
    if (json_unpack_ex(json, &problem, JSON_STRICT, "{so so s?F}", "stems", &stems, "files", &files,
                       "semitones", &set->semitones))
        return BAD_RECIPE("set \"%s\": %s", set->name, problem.text);
    size_t index;
    json_array_foreach (stems, index, item) {
        int stem = 0;
        while (stem < info->stem_count &&
               !(json_is_string(item) && strcmp(json_string_value(item), info->stems[stem]) == 0))
            stem++;
        if (stem == info->stem_count)
            return BAD_RECIPE("set \"%s\" names a stem that the model lacks", set->name);
        set->stems |= 1U << stem;
    }
    if (!set->stems || !within((double)json_object_size(files), 1, SD_MAX_PATTERNS) ||
        !within(set->semitones, 0, 12))
        return BAD_RECIPE("set \"%s\" needs a list of stems, 1 to %d file patterns, and at most 12 "
                          "semitones",
                          set->name, SD_MAX_PATTERNS);
    const char *pattern;
    json_object_foreach (files, pattern, item) {
        if (json_number_value(item) <= 0)
            return BAD_RECIPE("the weight of \"%s\" must be a positive number", pattern);
        set->reels[set->reel_count++] =
            (sd_reel){.pattern = pattern, .weight = json_number_value(item)};
    }
    return STEMD_OK;
}

static stemd_status read_part(json_t *json, const sd_recipe *recipe, sd_part *part,
                              stemd_error *error)
{
    const char *name;
    json_error_t problem;
    part->chance = 1;
    if (json_unpack_ex(json, &problem, JSON_STRICT, "{ss s?[FF] s?F}", "set", &name, "db",
                       &part->low_db, &part->high_db, "chance", &part->chance))
        return BAD_RECIPE("a scene's part: %s", problem.text);
    if (!within(part->low_db, -100, part->high_db) || part->high_db > 100)
        return BAD_RECIPE("\"db\" must be [low, high], within 100 dB of zero");
    for (int i = 0; i < recipe->set_count; i++)
        if (strcmp(recipe->sets[i].name, name) == 0)
            part->set = &recipe->sets[i];
    return part->set ? STEMD_OK : BAD_RECIPE("a scene names the unknown set \"%s\"", name);
}

static bool spans(sd_range range, double low, double high)
{
    return within(range.low, low, range.high) && range.high <= high;
}

static stemd_status read_room(json_t *json, const sd_model *model, sd_recipe_scene *scene,
                              json_t **parts, stemd_error *error)
{
    const char *capture;
    json_error_t problem;
    scene->rate = model->rate;
    if (json_unpack_ex(
            json, &problem, JSON_STRICT,
            "{so ss s[FF!] s[FF!] s[FF!] s[FF!] s[FF!] s?i s?i s?F s?F s?F s?F s?F s?F s?F}",
            "parts", parts, "capture", &capture, "seconds", &scene->seconds.low,
            &scene->seconds.high, "t60", &scene->t60.low, &scene->t60.high, "distance",
            &scene->distance.low, &scene->distance.high, "spacing", &scene->spacing.low,
            &scene->spacing.high, "noise_db", &scene->noise_db.low, &scene->noise_db.high, "rate",
            &scene->rate, "microphones", &scene->microphones, "weight", &scene->weight, "colour_db",
            &scene->colour_db, "moving", &scene->moving, "turns", &scene->turns, "resonance",
            &scene->resonance, "beat_seconds", &scene->beat_seconds, "dynamics", &scene->dynamics))
        return BAD_RECIPE("a scene: %s", problem.text);
    int kind = sd_list_find("array,close,tracks", capture);
    scene->close = kind > 0;
    scene->tracks = kind == 2;
    if (kind < 0 || !within(scene->rate, STEMD_MIN_RATE, model->rate) ||
        (scene->microphones &&
         (scene->close || !within(scene->microphones, 2, STEMD_MAX_MICROPHONES))))
        return BAD_RECIPE("a scene's \"capture\" must be array, close or tracks, its \"rate\" at "
                          "most the model's, and only an array has \"microphones\", from 2 to %d",
                          STEMD_MAX_MICROPHONES);
    if (!spans(scene->seconds, 1, 60) || !spans(scene->t60, 0.1, 2) ||
        !spans(scene->distance, 0.01, 4) || !spans(scene->spacing, 0.001, 3) ||
        !spans(scene->noise_db, -100, 0) || !within(scene->beat_seconds, 0, 10))
        return BAD_RECIPE("a scene needs [low, high] for \"seconds\" within 1 to 60, \"t60\" 0.1 "
                          "to 2, \"distance\" 0.01 to 4, \"spacing\" 0.001 to 3 and \"noise_db\" "
                          "-100 to 0, and \"beat_seconds\" of at most 10");
    return STEMD_OK;
}

static stemd_status check_room(const sd_recipe *recipe, const sd_model *model,
                               const sd_recipe_scene *scene, stemd_error *error)
{
    int certain = 0;
    for (const sd_part *part = scene->parts; part < scene->parts + scene->part_count; part++)
        certain += part->set->stems == SD_SOURCE_SET && part->chance >= 1;
    if (certain < 2 || model->info.stem_count != 2)
        return BAD_RECIPE(
            "a post-filter has two stems, and each scene two parts of the first that always play");
    if (1000 * scene->seconds.low < recipe->frames * model->hop_ms)
        return BAD_RECIPE("a scene must last at least as long as \"frames\"");
    return STEMD_OK;
}

static stemd_status read_scene(json_t *json, const sd_recipe *recipe, const sd_model *model,
                               sd_recipe_scene *scene, stemd_error *error)
{
    json_t *parts;
    json_error_t problem;
    bool live = model->architecture == SD_POSTFILTER;
    scene->weight = 1;
    if (live)
        SD_TRY(read_room(json, model, scene, &parts, error));
    else if (json_unpack_ex(json, &problem, JSON_STRICT, "{so s?F s?F s?F s?F s?F}", "parts",
                            &parts, "weight", &scene->weight, "reverb", &scene->reverb, "colour_db",
                            &scene->colour_db, "low_cut", &scene->low_cut, "narrow",
                            &scene->narrow))
        return BAD_RECIPE("a scene: %s", problem.text);
    if (!within((double)json_array_size(parts), 1, SD_MAX_PARTS) || scene->weight <= 0 ||
        !within(scene->colour_db, 0, 40))
        return BAD_RECIPE("a scene needs 1 to %d parts, a positive weight, and a \"colour_db\" of "
                          "at most 40",
                          SD_MAX_PARTS);
    scene->part_count = (int)json_array_size(parts);
    for (int i = 0; i < scene->part_count; i++) {
        SD_TRY(read_part(json_array_get(parts, i), recipe, &scene->parts[i], error));
        unsigned stems = scene->parts[i].set->stems;
        for (int earlier = 0; earlier < i; earlier++) {
            unsigned others = scene->parts[earlier].set->stems;
            if ((stems & others) && stems != others)
                return BAD_RECIPE("sets in one scene must have the same stems or none in common");
        }
    }
    return live ? check_room(recipe, model, scene, error) : STEMD_OK;
}

static stemd_status read_schedule(json_t *json, sd_recipe *recipe, stemd_error *error)
{
    const char *optimiser = "muon";
    json_error_t problem;
    if (json_unpack_ex(
            json, &problem, JSON_STRICT, "{si s?i s?i s?i s?i s?s s?F s?F s?F s?F s?i s?i s?s}",
            "steps", &recipe->steps, "batch", &recipe->batch, "frames", &recipe->frames, "seed",
            &recipe->seed, "checkpoint_every", &recipe->checkpoint_every, "optimiser", &optimiser,
            "learning_rate", &recipe->learning_rate, "weight_decay", &recipe->weight_decay, "beta",
            &recipe->beta, "validation_share", &recipe->validation_share, "pool_scenes",
            &recipe->pool_scenes, "steps_per_scene", &recipe->steps_per_scene, "start_from",
            &recipe->start_from))
        return BAD_RECIPE("\"training\": %s", problem.text);
    int kind = sd_list_find("muon,adadelta", optimiser);
    if (kind < 0)
        return BAD_RECIPE("\"optimiser\" must be muon or adadelta");
    recipe->optimiser = (sd_optimiser_kind)kind;
    if (recipe->steps < 1 || recipe->checkpoint_every < 1 || recipe->learning_rate <= 0 ||
        recipe->weight_decay < 0)
        return BAD_RECIPE("steps, checkpoint_every and learning_rate must be positive");
    if (!within(recipe->pool_scenes, 1, 4096) || recipe->steps_per_scene < 1)
        return BAD_RECIPE("pool_scenes must be from 1 to 4096, and steps_per_scene positive");
    if (!within(recipe->batch, 1, 256) || !within(recipe->frames, 8, 1024) ||
        !within(recipe->beta, 0.1, 2) || !within(recipe->validation_share, 0.01, 0.5))
        return BAD_RECIPE("batch must be from 1 to 256, frames from 8 to 1024, beta from 0.1 to 2, "
                          "and validation_share from 0.01 to 0.5");
    return STEMD_OK;
}

stemd_status sd_recipe_read(const char *path, sd_recipe *recipe, sd_model **model,
                            stemd_error *error)
{
    json_error_t problem;
    *recipe = (sd_recipe){.document = json_load_file(path, JSON_REJECT_DUPLICATES, &problem),
                          .batch = 6,
                          .frames = 128,
                          .checkpoint_every = 500,
                          .pool_scenes = 160,
                          .steps_per_scene = 30,
                          .learning_rate = 0.003,
                          .weight_decay = 0.03,
                          .beta = 2,
                          .validation_share = 0.05};
    if (!recipe->document)
        return problem.line > 0 ? BAD_RECIPE("line %d: %s", problem.line, problem.text)
                                : BAD_RECIPE("%s", problem.text);
    int format;
    json_t *schedule, *sets, *scenes, *item;
    if (json_unpack_ex(recipe->document, &problem, JSON_STRICT, "{si so so so so s?s}", "format",
                       &format, "model", &recipe->model_settings, "training", &schedule, "sets",
                       &sets, "scenes", &scenes, "rooms", &recipe->rooms))
        return BAD_RECIPE("%s", problem.text);
    if (format != 1)
        return BAD_RECIPE("this stemd reads \"format\": 1");
    if (json_object_size(sets) > SD_MAX_SETS ||
        !within((double)json_array_size(scenes), 1, SD_MAX_SCENES))
        return BAD_RECIPE("it needs 1 to %d sets and 1 to %d scenes", SD_MAX_SETS, SD_MAX_SCENES);
    SD_TRY(sd_model_create(recipe->model_settings, model, error));
    SD_TRY(read_schedule(schedule, recipe, error));
    const char *name;
    json_object_foreach (sets, name, item) {
        sd_set *set = &recipe->sets[recipe->set_count++];
        set->name = name;
        SD_TRY(read_set(item, &(*model)->info, set, error));
    }
    recipe->scene_count = (int)json_array_size(scenes);
    for (int i = 0; i < recipe->scene_count; i++)
        SD_TRY(read_scene(json_array_get(scenes, i), recipe, *model, &recipe->scenes[i], error));
    return STEMD_OK;
}

void sd_recipe_free(sd_recipe *recipe)
{
    for (int set = 0; set < recipe->set_count; set++)
        for (int reel = 0; reel < recipe->sets[set].reel_count; reel++)
            free(recipe->sets[set].reels[reel].samples);
    json_decref(recipe->document);
}

const sd_recipe_scene *sd_recipe_draw_scene(const sd_recipe *recipe, sd_random *random)
{
    const sd_recipe_scene *scene = recipe->scenes;
    double total = 0;
    for (int i = 0; i < recipe->scene_count; i++)
        if (sd_random_picks(random, recipe->scenes[i].weight, &total))
            scene = &recipe->scenes[i];
    return scene;
}
