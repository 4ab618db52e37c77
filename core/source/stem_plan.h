/* Which of a model's classes make up each stem that the user asked for. */
#ifndef SD_STEM_PLAN_H
#define SD_STEM_PLAN_H

#include "core/nn/model.h"

#define SD_DEFAULT_MODEL "music"

typedef struct {
    int count;
    char names[STEMD_MAX_SOURCES][STEMD_NAME_SIZE];
    unsigned classes[STEMD_MAX_SOURCES]; /* a bit for each of the model's stems */
    unsigned unclaimed;
} sd_stem_plan;

/* `list` is the `stems` option. `accompaniment` is all but vocals and the other stems asked for. */
stemd_status sd_stem_plan_parse(const sd_model *model, const char *list, sd_stem_plan *plan,
                                stemd_error *error);

/* A stem for each class in `classes`. */
void sd_stem_plan_of_classes(const sd_model *model, unsigned classes, sd_stem_plan *plan);

/* The bit of the class with that name, or 0. */
unsigned sd_model_class(const sd_model *model, const char *name);

#endif
