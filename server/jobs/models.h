/* The list of models. Making it loads every one, so it is kept until the folder changes. */
#ifndef MODELS_H
#define MODELS_H

#include <glib.h>
#include <pthread.h>

#include "server/support/failure.h"

/* STEMD_MODELS_DIR, or else stemd/models in the user's data folder. It need not exist. */
const char *models_default_folder();

/* Set `folder`, and zero the rest. Safe to use from any thread. */
typedef struct {
    const char *folder;
    pthread_mutex_t mutex; /* guards the rest */
    char *listing;         /* of the folder, when `list` was made */
    stemd_model_info *list;
    size_t count;
} model_cache;

/* A copy, for g_free; nullptr on failure. */
stemd_model_info *models_list(model_cache *self, size_t *count, failure *why);
void models_clear(model_cache *self);

#endif
