#ifndef SD_ASSIGNMENT_H
#define SD_ASSIGNMENT_H

#include "stemd.h"

typedef struct {
    double of[STEMD_MAX_IMAGES][STEMD_MAX_IMAGES]; /* [slot][item] */
} sd_scores;

/* Gives each of `count` slots its own item, for the greatest total score, which it returns. Ties
 * keep item k in slot k. */
double sd_best_assignment(const sd_scores *scores, int count, int *item_of_slot);

#endif
