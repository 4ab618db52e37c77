/* What a recording is made of, in the classes of a model. */
#ifndef SD_CLASS_SHARES_H
#define SD_CLASS_SHARES_H

#include "core/job/job.h"

/* Each class's share of a few loud excerpts of `mix`, as job->model hears them. */
stemd_status sd_class_shares(sd_job *job, const sd_signal *mix, double *shares);

/* The `count` classes with the largest shares, a bit for each. */
unsigned sd_loudest_classes(const sd_model *model, const double *shares, int count);

double sd_share_of(const double *shares, unsigned classes);

/* The least share of one class at which a recording counts as being all of that kind. */
#define SD_ONE_KIND 0.85

#endif
