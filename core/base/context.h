/* What every stage gets beside its signals and settings: threads, and somewhere to report. */
#ifndef SD_CONTEXT_H
#define SD_CONTEXT_H

#include "core/base/base.h"
#include "core/base/pool.h"

/* A job's progress, timings and cost log. Set the first two members, and zero the rest. */
typedef struct {
    const stemd_runtime *runtime;
    stemd_result *result;

    double block_start, block_share; /* of the job */
    double stage_start, stage_share; /* of the block */
    double fraction;                 /* of the job, as last reported */
    const char *stage;
    double stage_started; /* seconds */
    stemd_cost next;      /* the next entry's block, phase and iteration */
    size_t cost_capacity;
} sd_report;

typedef struct {
    sd_pool *pool;
    stemd_error *error;
    sd_report *report;
} sd_context;

/* The stages from here on make up the next `share` of the job. */
void sd_begin_span(const sd_context *context, double share);
/* Time and costs from here on belong to `stage`, a static string, which is the next `share` of the
 * span. Fails if the job was cancelled. */
stemd_status sd_begin_stage(const sd_context *context, const char *stage, double share);

/* Reports how far the stage is, and fails if the job was cancelled. Call this or the next at
 * least five times a second. */
stemd_status sd_progress(const sd_context *context, size_t done, size_t total);
static inline stemd_status sd_check_cancelled(const sd_context *context)
{
    return sd_progress(context, 0, 1);
}

/* Lists a model in the result, unless it is there already. */
void sd_note_model(const sd_context *context, const stemd_model_info *model);

void sd_next_block(const sd_context *context);
/* Call whenever the objective changes. */
void sd_new_phase(const sd_context *context);
/* Logs the objective after one more iteration. */
stemd_status sd_log_cost(const sd_context *context, double cost);
/* The failure for a cost or a sample that is not finite. */
stemd_status sd_unstable(const sd_context *context);

static inline stemd_warnings *sd_warnings(const sd_context *context)
{
    return &context->report->result->warnings;
}

#endif
