/* Which of a model's classes make up each stem that the user asked for. */
#ifndef SD_STEMS_H
#define SD_STEMS_H

#include "core/scene/content.h"

typedef struct {
    int count;
    char names[STEMD_MAX_SOURCES][STEMD_NAME_SIZE];
    unsigned classes[STEMD_MAX_SOURCES]; /* a bit for each of the model's stems */
    unsigned unclaimed;
} sd_stem_list;

/* `text` is the `stems` option. `accompaniment` and `instrumental` are all but vocals and the other
 * stems asked for; `background` is the same for speech, and `no_NAME` for any class. */
stemd_status sd_stem_list_parse(const sd_model *model, const char *text, sd_stem_list *list,
                                stemd_error *error);

/* A stem for each class in `classes`. */
void sd_stem_list_of_classes(const sd_model *model, unsigned classes, sd_stem_list *list);

/* The names of classes that mean something to a plan; 0 if the model lacks one. A model with
 * `talker` picks out whoever is loudest, so it serves any number of unnamed sources. */
unsigned sd_voice_class(const sd_model *model);
unsigned sd_other_class(const sd_model *model);
unsigned sd_talker_class(const sd_model *model);
unsigned sd_speech_class(const sd_model *model);

/* Whether the `stems` option, which may be nullptr, asks for one of these comma-separated names. */
bool sd_names_any(const char *text, const char *names);

static inline bool sd_names_speech(const char *text)
{
    return sd_names_any(text, "speech,background");
}

/* `model` must have the classes `speech`, `singing` and `music`. */
sd_listener sd_listener_of(const sd_model *model);

/* These take each class's share of a scene. The `count` classes with the largest shares: */
unsigned sd_loudest_classes(const sd_model *model, const double *shares, int count);
/* The class that is nearly all there is, or 0: */
unsigned sd_only_class(const sd_model *model, const double *shares);
double sd_share_of(const double *shares, unsigned classes);

/* A name for all that `stem`, from a list that parsed, does not hold. */
void sd_name_the_rest(const sd_model *model, const char *stem, char name[STEMD_NAME_SIZE]);

#endif
