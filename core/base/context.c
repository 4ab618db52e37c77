#include "core/base/context.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static void book_time(sd_report *report)
{
    stemd_result *result = report->result;
    double now = sd_seconds();
    int slot = 0;
    while (slot < result->timing_count && strcmp(result->timings[slot].stage, report->stage) != 0)
        slot++;
    assert(slot < (int)SD_COUNT(result->timings));
    result->timing_count = SD_MAX(result->timing_count, slot + 1);
    result->timings[slot].stage = report->stage;
    result->timings[slot].seconds += now - report->stage_started;
    report->stage_started = now;
}

void sd_begin_span(const sd_context *context, double share)
{
    sd_report *report = context->report;
    report->block_start += report->block_share;
    report->block_share = share;
    report->stage_start = report->stage_share = 0;
}

stemd_status sd_begin_stage(const sd_context *context, const char *stage, double share)
{
    sd_report *report = context->report;
    if (report->stage)
        book_time(report);
    report->stage = stage;
    report->stage_started = sd_seconds();
    report->stage_start += report->stage_share;
    report->stage_share = share;
    return sd_check_cancelled(context);
}

stemd_status sd_progress(const sd_context *context, size_t done, size_t total)
{
    sd_report *report = context->report;
    const stemd_runtime *runtime = report->runtime;
    assert(report->stage && done <= total && total > 0);
    book_time(report);
    double of_block = report->stage_start + report->stage_share * (double)done / (double)total;
    double of_job = report->block_start + report->block_share * fmin(of_block, 1);
    report->fraction = fmin(fmax(report->fraction, of_job), 1);
    if (runtime->on_progress)
        runtime->on_progress(runtime->context, report->stage, report->fraction);
    if (runtime->is_cancelled && runtime->is_cancelled(runtime->context))
        return stemd_fail(context->error, STEMD_ERR_CANCELLED, "cancelled");
    return STEMD_OK;
}

void sd_note_model(const sd_context *context, const stemd_model_info *model)
{
    stemd_result *result = context->report->result;
    for (int i = 0; i < result->model_count; i++)
        if (strcmp(result->models[i].name, model->name) == 0 &&
            result->models[i].shipped == model->shipped)
            return;
    assert(result->model_count < (int)SD_COUNT(result->models));
    result->models[result->model_count++] = *model;
}

void sd_next_block(const sd_context *context)
{
    context->report->next = (stemd_cost){.block = context->report->next.block + 1};
}

void sd_new_phase(const sd_context *context)
{
    sd_report *report = context->report;
    const stemd_result *result = report->result;
    if (report->next.iteration)
        report->next.phase = result->costs[result->cost_count - 1].phase + 1;
}

stemd_status sd_unstable(const sd_context *context)
{
    return stemd_fail(context->error, STEMD_ERR_UNSUITABLE,
                      "%s became numerically unstable on this recording with these options",
                      context->report->result->method);
}

stemd_status sd_log_cost(const sd_context *context, double cost)
{
    sd_report *report = context->report;
    stemd_result *result = report->result;
    if (!isfinite(cost))
        return sd_unstable(context);
    if (result->cost_count == report->cost_capacity) {
        size_t capacity = 2 * report->cost_capacity + 256;
        stemd_cost *grown = realloc(result->costs, capacity * sizeof *grown);
        if (!grown)
            return sd_out_of_memory(context->error);
        result->costs = grown;
        report->cost_capacity = capacity;
    }
    stemd_cost *entry = &result->costs[result->cost_count++];
    *entry = report->next;
    entry->cost = cost;
    entry->stage = report->stage;
    report->next.iteration++;
    if (report->runtime->on_cost)
        report->runtime->on_cost(report->runtime->context, entry);
    return STEMD_OK;
}
