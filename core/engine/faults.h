#ifndef SD_FAULTS_H
#define SD_FAULTS_H

#include "core/job/job.h"

/* Warns of whatever job->survey found that will limit the started method. */
void sd_warn_of_faults(sd_job *job, const sd_signal *mix);

#endif
