#include "server/jobs/result.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { RESULT_VERSION = 1 };

json_t *option_value_to_json(stemd_option option, const char *text)
{
    switch (text ? stemd_option_describe(option)->type : STEMD_TYPE_TEXT) {
    case STEMD_TYPE_INTEGER:
        return json_integer(llround(strtod(text, nullptr)));
    case STEMD_TYPE_NUMBER:
        return json_from_double(strtod(text, nullptr));
    case STEMD_TYPE_BOOLEAN:
        return json_boolean(strcmp(text, "true") == 0);
    default:
        return json_from_bytes(text);
    }
}

json_t *options_to_json(const stemd_options *options)
{
    json_t *object = json_object();
    for (int option = 0; option < STEMD_OPTION_COUNT; option++)
        if (options->values[option].set)
            json_object_set_new(object, stemd_option_describe(option)->name,
                                option_value_to_json(option, options->values[option].text));
    return object;
}

json_t *cost_to_json(const stemd_cost *cost)
{
    return json_pack("{s:i, s:i, s:i, s:o, s:s}", "block", cost->block, "phase", cost->phase,
                     "iteration", cost->iteration, "cost", json_from_double(cost->cost), "stage",
                     cost->stage);
}

static json_t *input_name(const stemd_input *input)
{
    return json_from_bytes(input->name ? input->name : basename(input->path));
}

static json_t *stem_to_json(const stemd_stem *stem, const stemd_input *inputs, size_t input_count)
{
    json_t *object =
        json_pack("{s:s, s:s, s:i, s:o}", "name", stem->name, "file", stem->file, "channels",
                  stem->channels, "level_db", json_from_double(stem->level_db));
    if (*stem->alias)
        json_object_set_new(object, "alias", json_string(stem->alias));
    if (stem->microphone >= 0) {
        json_object_set_new(object, "microphone", json_integer(stem->microphone + 1));
        json_object_set_new(object, "rate", json_integer(stem->rate));
        json_object_set_new(object, "seconds", json_from_double((double)stem->frames / stem->rate));
        json_object_set_new(object, "start_seconds", json_from_double(stem->start_seconds));
        json_object_set_new(object, "bleed_removed_db", json_from_double(stem->bleed_removed_db));
        json_object_set_new(object, "input",
                            input_name(&inputs[input_count > 1 ? stem->microphone : 0]));
    }
    return object;
}

static json_t *scene_to_json(const stemd_scene *scene)
{
    json_t *roles = scene->roles[0] ? json_array() : nullptr;
    for (int c = 0; c < STEMD_MAX_CHANNELS && scene->roles[c]; c++)
        json_array_append_new(roles, json_string(scene->roles[c]));
    return json_pack("{s:s, s:s, s:o?, s:o*}", "content", scene->content, "capture", scene->capture,
                     "sources", scene->sources ? json_integer(scene->sources) : nullptr, "roles",
                     roles);
}

json_t *model_terms_to_json(const stemd_model_info *model)
{
    return json_pack("{s:o, s:o, s:b}", "name", json_from_bytes(model->name), "terms",
                     json_from_bytes(*model->terms ? model->terms : nullptr), "commercial_use",
                     model->commercial_use);
}

static json_t *models_to_json(const stemd_result *result)
{
    json_t *array = json_array();
    for (int i = 0; i < result->model_count; i++)
        json_array_append_new(array, model_terms_to_json(&result->models[i]));
    return array;
}

static json_t *warnings_to_json(const stemd_warnings *warnings)
{
    json_t *array = json_array();
    for (int i = 0; i < warnings->count; i++)
        json_array_append_new(array,
                              json_pack("{s:s, s:o}", "code", warnings->items[i].code, "message",
                                        json_from_bytes(warnings->items[i].message)));
    return array;
}

static json_t *stages_to_json(const stemd_result *result)
{
    json_t *array = json_array();
    for (int i = 0; i < result->timing_count; i++)
        json_array_append_new(array, json_string(result->timings[i].stage));
    return array;
}

static json_t *timings_to_json(const stemd_result *result)
{
    json_t *object = json_object();
    for (int i = 0; i < result->timing_count; i++)
        json_object_set_new(object, result->timings[i].stage,
                            json_from_double(round(result->timings[i].seconds * 1e6) / 1e6));
    return object;
}

json_t *result_to_json(const stemd_result *result, const stemd_input *inputs, size_t input_count,
                       json_t *sidecar_files)
{
    json_t *names = json_array(), *stems = json_array(), *costs = json_array();
    for (size_t i = 0; i < input_count; i++)
        json_array_append_new(names, input_name(&inputs[i]));
    for (int i = 0; i < result->layout.count; i++)
        json_array_append_new(stems, stem_to_json(&result->layout.stems[i], inputs, input_count));
    for (size_t i = 0; i < result->cost_count; i++)
        json_array_append_new(costs, cost_to_json(&result->costs[i]));
    json_t *audio =
        json_pack("{s:o, s:i, s:i, s:I, s:o}", "files", names, "rate", result->layout.rate,
                  "channels", result->channels, "frames", (json_int_t)result->frames, "seconds",
                  json_from_double((double)result->frames / result->layout.rate));
    json_t *view = json_pack("{s:i, s:s, s:o, s:o, s:o, s:o, s:o}", "version", RESULT_VERSION,
                             "method", result->method, "reason",
                             json_from_bytes(*result->reason ? result->reason : nullptr), "options",
                             options_to_json(&result->options), "input", audio, "scene",
                             scene_to_json(&result->scene), "stems", stems);
    json_object_update(view, sidecar_files);
    json_object_update_new(
        view, json_pack("{s:o, s:o, s:o, s:o, s:o, s:o}", "models", models_to_json(result), "gain",
                        json_from_double(result->gain), "warnings",
                        warnings_to_json(&result->warnings), "stages", stages_to_json(result),
                        "timings", timings_to_json(result), "costs", costs));
    return view;
}
