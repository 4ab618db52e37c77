#include "core/plan/stems.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

static unsigned class_named(const sd_model *model, const char *name)
{
    for (int k = 0; k < model->info.stem_count; k++)
        if (strcmp(model->info.stems[k], name) == 0)
            return 1U << k;
    return 0;
}

unsigned sd_voice_class(const sd_model *model)
{
    return class_named(model, "vocals");
}

unsigned sd_other_class(const sd_model *model)
{
    return class_named(model, "other");
}

unsigned sd_talker_class(const sd_model *model)
{
    return class_named(model, "talker");
}

unsigned sd_speech_class(const sd_model *model)
{
    return class_named(model, "speech");
}

sd_listener sd_listener_of(const sd_model *model)
{
    unsigned speech = sd_speech_class(model), singing = class_named(model, "singing"),
             music = class_named(model, "music");
    assert(speech && singing && music);
    return (sd_listener){.model = model,
                         .speech = __builtin_ctz(speech),
                         .singing = __builtin_ctz(singing),
                         .music = __builtin_ctz(music)};
}

/* Like sd_list_next, in lower case. */
static bool next_name(const char **text, char name[STEMD_NAME_SIZE])
{
    if (!sd_list_next(text, name, STEMD_NAME_SIZE))
        return false;
    for (char *letter = name; *letter; letter++)
        *letter = (char)tolower((unsigned char)*letter);
    return true;
}

bool sd_names_any(const char *text, const char *names)
{
    for (char name[STEMD_NAME_SIZE]; text && next_name(&text, name);)
        if (sd_list_find(names, name) >= 0)
            return true;
    return false;
}

/* The class that a stem of this name is everything but, or 0. */
static unsigned class_left_out(const sd_model *model, const char *name)
{
    if (strncmp(name, "no_", 3) == 0)
        return class_named(model, name + 3);
    return sd_list_find("accompaniment,instrumental", name) >= 0 ? sd_voice_class(model)
           : strcmp(name, "background") == 0 && sd_speech_class(model)
               ? sd_speech_class(model) | class_named(model, "singing")
               : 0;
}

void sd_name_the_rest(const sd_model *model, const char *stem, char name[STEMD_NAME_SIZE])
{
    unsigned own = class_named(model, stem), left_out = class_left_out(model, stem);
    if (!own)
        snprintf(name, STEMD_NAME_SIZE, "%s", model->info.stems[__builtin_ctz(left_out)]);
    else if (own == sd_voice_class(model) || own == sd_speech_class(model))
        snprintf(name, STEMD_NAME_SIZE,
                 own == sd_voice_class(model) ? "accompaniment" : "background");
    else
        snprintf(name, STEMD_NAME_SIZE, "no_%.28s", stem);
}

unsigned sd_loudest_classes(const sd_model *model, const double *shares, int count)
{
    unsigned classes = 0;
    for (int k = 0; k < model->info.stem_count; k++) {
        int louder = 0;
        for (int other = 0; other < model->info.stem_count; other++)
            louder += shares[other] > shares[k] || (shares[other] == shares[k] && other < k);
        classes |= (unsigned)(louder < count) << k;
    }
    return classes;
}

unsigned sd_only_class(const sd_model *model, const double *shares)
{
    const double nearly_all = 0.85; /* the network puts some of any solo in other classes */
    unsigned loudest = sd_loudest_classes(model, shares, 1);
    return sd_share_of(shares, loudest) >= nearly_all ? loudest : 0;
}

double sd_share_of(const double *shares, unsigned classes)
{
    double share = 0;
    for (; classes; classes &= classes - 1)
        share += shares[__builtin_ctz(classes)];
    return share;
}

static void add_stem(sd_stem_list *list, const char *name, unsigned classes)
{
    snprintf(list->names[list->count], STEMD_NAME_SIZE, "%s", name);
    list->classes[list->count++] = classes;
    list->unclaimed &= ~classes;
}

void sd_stem_list_of_classes(const sd_model *model, unsigned classes, sd_stem_list *list)
{
    *list = (sd_stem_list){.unclaimed = (1U << model->info.stem_count) - 1};
    for (int k = 0; k < model->info.stem_count; k++)
        if (classes >> k & 1)
            add_stem(list, model->info.stems[k], 1U << k);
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
                      sd_voice_class(model)    ? " and accompaniment"
                      : sd_speech_class(model) ? " and background"
                                               : "",
                      strcmp(name, "lead") == 0 ? "; for a lead, use method=imm" : "");
}

stemd_status sd_stem_list_parse(const sd_model *model, const char *text, sd_stem_list *list,
                                stemd_error *error)
{
    sd_stem_list_of_classes(model, 0, list);
    unsigned left_out = 0;
    int rest = -1;
    for (char name[STEMD_NAME_SIZE]; next_name(&text, name);) {
        unsigned classes = class_named(model, name);
        if (!classes && !class_left_out(model, name))
            return unknown_stem(model, name, error);
        if (classes ? !(classes & list->unclaimed) : rest >= 0)
            return stemd_fail(error, STEMD_ERR_OPTION,
                              classes || strcmp(name, list->names[rest]) == 0
                                  ? "stems lists %s twice"
                                  : "only one stem can hold the rest, and %s is a second",
                              name);
        if (list->count == STEMD_MAX_SOURCES)
            return stemd_fail(error, STEMD_ERR_OPTION, "stems lists too many");
        if (!classes) {
            rest = list->count;
            left_out = class_left_out(model, name);
        }
        add_stem(list, name, classes);
    }
    if (!list->count)
        return stemd_fail(error, STEMD_ERR_OPTION, "stems names no stem");
    /* Over music, a network may take speech for singing, and losing a word is the worse mistake. */
    for (int n = 0; n < list->count; n++)
        if (n != rest && list->classes[n] == sd_speech_class(model)) {
            list->classes[n] |= list->unclaimed & class_named(model, "singing");
            list->unclaimed &= ~list->classes[n];
        }
    if (rest < 0)
        return STEMD_OK;
    list->classes[rest] = list->unclaimed & ~left_out;
    list->unclaimed &= left_out;
    return list->classes[rest]
               ? STEMD_OK
               : stemd_fail(error, STEMD_ERR_OPTION, "the other stems leave nothing for %s",
                            list->names[rest]);
}
