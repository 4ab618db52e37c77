#include "core/source/stem_plan.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

unsigned sd_model_class(const sd_model *model, const char *name)
{
    for (int k = 0; k < model->info.stem_count; k++)
        if (strcmp(model->info.stems[k], name) == 0)
            return 1U << k;
    return 0;
}

static void add_stem(sd_stem_plan *plan, const char *name, unsigned classes)
{
    snprintf(plan->names[plan->count], STEMD_NAME_SIZE, "%s", name);
    plan->classes[plan->count++] = classes;
    plan->unclaimed &= ~classes;
}

void sd_stem_plan_of_classes(const sd_model *model, unsigned classes, sd_stem_plan *plan)
{
    *plan = (sd_stem_plan){.unclaimed = (1U << model->info.stem_count) - 1};
    for (int k = 0; k < model->info.stem_count; k++)
        if (classes >> k & 1)
            add_stem(plan, model->info.stems[k], 1U << k);
}

static stemd_status unknown_stem(const sd_model *model, const char *name, stemd_error *error)
{
    char known[STEMD_MESSAGE_SIZE];
    int length = 0;
    for (int k = 0; k < model->info.stem_count; k++)
        length += snprintf(known + length, sizeof known - length, k ? ", %s" : "%s",
                           model->info.stems[k]);
    return stemd_fail(error, STEMD_ERR_OPTION, "model %s has no stem '%s'; it has %s%s%s",
                      model->info.name, name, known,
                      sd_model_class(model, "vocals") ? " and accompaniment" : "",
                      strcmp(name, "lead") == 0 ? "; for a lead, use method=imm" : "");
}

stemd_status sd_stem_plan_parse(const sd_model *model, const char *list, sd_stem_plan *plan,
                                stemd_error *error)
{
    sd_stem_plan_of_classes(model, 0, plan);
    unsigned vocals = sd_model_class(model, "vocals");
    int accompaniment = -1;
    for (char name[STEMD_NAME_SIZE]; sd_list_next(&list, name, sizeof name);) {
        for (char *letter = name; *letter; letter++)
            *letter = (char)tolower((unsigned char)*letter);
        unsigned classes = sd_model_class(model, name);
        if (!classes && (!vocals || strcmp(name, "accompaniment") != 0))
            return unknown_stem(model, name, error);
        if (classes ? !(classes & plan->unclaimed) : accompaniment >= 0)
            return stemd_fail(error, STEMD_ERR_OPTION, "stems lists %s twice", name);
        if (plan->count == STEMD_MAX_SOURCES)
            return stemd_fail(error, STEMD_ERR_OPTION, "stems lists too many");
        if (!classes)
            accompaniment = plan->count;
        add_stem(plan, name, classes);
    }
    if (!plan->count)
        return stemd_fail(error, STEMD_ERR_OPTION, "stems names no stem");
    if (accompaniment < 0)
        return STEMD_OK;
    plan->classes[accompaniment] = plan->unclaimed & ~vocals;
    plan->unclaimed &= vocals;
    return plan->classes[accompaniment]
               ? STEMD_OK
               : stemd_fail(error, STEMD_ERR_OPTION,
                            "the other stems leave nothing for accompaniment");
}
