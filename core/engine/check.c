/* Finds what is wrong with a request before any audio is read. */
#include "core/methods/imm.h"
#include "core/methods/method.h"
#include "core/source/stem_plan.h"

#include <string.h>

static stemd_status check_network_request(const stemd_options *options,
                                          const stemd_runtime *runtime, stemd_error *error)
{
    const char *name = stemd_options_text(options, STEMD_OPT_MODEL);
    const char *stems = stemd_options_text(options, STEMD_OPT_STEMS);
    if (!name && !stems)
        return STEMD_OK;
    sd_model *model;
    sd_stem_plan plan;
    SD_TRY(sd_model_find(name ? name : SD_DEFAULT_MODEL, runtime, &model, error));
    stemd_status status = stems ? sd_stem_plan_parse(model, stems, &plan, error) : STEMD_OK;
    sd_model_destroy(model);
    return status;
}

stemd_status stemd_options_check(const stemd_options *options, const stemd_runtime *runtime,
                                 stemd_error *error)
{
    const stemd_option_value *values = options->values;
    const char *method = stemd_options_text(options, STEMD_OPT_METHOD);
    if (!sd_method_find(method))
        return stemd_fail(error, STEMD_ERR_OPTION, "unknown method '%s'", method);
    for (stemd_option option = 0; option < STEMD_OPTION_COUNT; option++) {
        const stemd_option_info *info = stemd_option_describe(option);
        if (values[option].set && info->methods && sd_list_find(info->methods, method) < 0)
            return stemd_fail(error, STEMD_ERR_OPTION, "method %s does not take %s; these do: %s",
                              method, info->name, info->methods);
    }
    if (values[STEMD_OPT_STEMS].set && values[STEMD_OPT_SOURCES].set)
        return stemd_fail(error, STEMD_ERR_OPTION,
                          "give stems for named sources or sources for unnamed ones, not both");
    double window = values[STEMD_OPT_WINDOW_MS].number, hop = values[STEMD_OPT_HOP_MS].number;
    if (window && hop && (hop > window * 0.500001 || hop < window / 16.000001))
        return stemd_fail(error, STEMD_ERR_OPTION,
                          "with window_ms=%g, hop_ms must be from %g to %g", window, window / 16,
                          window / 2);
    if (strcmp(method, "imm") == 0)
        return sd_imm_check_options(options, error);
    if (runtime->melody)
        return stemd_fail(error, STEMD_ERR_OPTION, "a melody steers only method=imm, not %s",
                          method);
    return check_network_request(options, runtime, error);
}
