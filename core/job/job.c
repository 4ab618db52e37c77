#include "core/job/job.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

bool sd_sounds_like_microphones(const sd_job *job)
{
    if (job->survey.independent < 2 || job->surround)
        return false;
    return job->one_file_per_channel || job->channels > 2 || job->survey.phase_difference > 0.24;
}

bool sd_job_gives_tracks(const sd_job *job, int stems)
{
    const char *output = stemd_options_text(job->options, STEMD_OPT_OUTPUT);
    return output ? strcmp(output, "tracks") == 0
                  : job->one_file_per_channel && stems <= job->channels;
}

double sd_job_number(sd_job *job, stemd_option option, double fallback)
{
    stemd_option_value *used = &job->result->options.values[option];
    *used = job->options->values[option];
    if (used->set)
        return used->number;
    *used = (stemd_option_value){.set = true, .number = fallback};
    if (stemd_option_describe(option)->type == STEMD_TYPE_BOOLEAN)
        snprintf(used->text, sizeof used->text, "%s", fallback ? "true" : "false");
    else
        snprintf(used->text, sizeof used->text, "%.10g", fallback);
    return fallback;
}

const char *sd_job_text(sd_job *job, stemd_option option, const char *fallback)
{
    stemd_option_value *used = &job->result->options.values[option];
    *used = job->options->values[option];
    if (!used->set && fallback) {
        used->set = true;
        snprintf(used->text, sizeof used->text, "%s", fallback);
    }
    return used->set ? used->text : NULL;
}

stemd_status sd_job_stft(sd_job *job, sd_window window, double window_ms, int overlap,
                         sd_stft **stft)
{
    return sd_job_stft_at(job, job->rate, window, window_ms, overlap, stft);
}

stemd_status sd_job_stft_at(sd_job *job, int rate, sd_window window, double window_ms, int overlap,
                            sd_stft **stft)
{
    static const char *const names[] = {"hann", "hamming", "sine"};
    const char *shape = sd_job_text(job, STEMD_OPT_WINDOW, names[window]);
    window = (sd_window)sd_list_find(stemd_option_describe(STEMD_OPT_WINDOW)->choices, shape);

    double per_ms = rate / 1000.0;
    const stemd_option_value *asked_hop = &job->options->values[STEMD_OPT_HOP_MS];
    if (asked_hop->set)
        window_ms = fmin(fmax(window_ms, 2 * asked_hop->number), 15 * asked_hop->number);
    window_ms = (double)sd_fft_fast_size((size_t)lround(window_ms * per_ms)) / per_ms;
    size_t size = (size_t)lround(sd_job_number(job, STEMD_OPT_WINDOW_MS, window_ms) * per_ms);
    size_t default_hop = size / overlap;
    double hop_ms = sd_job_number(job, STEMD_OPT_HOP_MS, (double)default_hop / per_ms);
    size_t hop = SD_MIN((size_t)lround(hop_ms * per_ms), size / 2);
    *stft = sd_stft_create(window, size, hop, job->pool);
    return *stft ? STEMD_OK : sd_out_of_memory(job->error);
}

void sd_job_add_stem(sd_job *job, const char *name)
{
    snprintf(job->stem_names[job->stem_count++], STEMD_NAME_SIZE, "%s", name);
}

void sd_job_add_unnamed_stems(sd_job *job, int count)
{
    job->unnamed = true;
    for (job->stem_count = 0; job->stem_count < count; job->stem_count++)
        snprintf(job->stem_names[job->stem_count], STEMD_NAME_SIZE, "source%d",
                 job->stem_count + 1);
}

stemd_status sd_job_images(const sd_job *job, const sd_signal *mix, sd_signal *images,
                           sd_arena *arena)
{
    for (int k = 0; k < job->stem_count + job->leaves_a_rest; k++)
        images[k] = sd_signal_buffer(arena, mix->channels, mix->length);
    return arena->failed ? sd_out_of_memory(job->error) : STEMD_OK;
}

static void book_time(sd_job *job, const char *next_stage)
{
    stemd_result *result = job->result;
    double now = sd_seconds();
    int slot = 0;
    while (job->stage && slot < result->timing_count &&
           strcmp(result->timings[slot].stage, job->stage) != 0)
        slot++;
    if (job->stage && slot < (int)SD_COUNT(result->timings)) {
        result->timing_count = SD_MAX(result->timing_count, slot + 1);
        result->timings[slot].stage = job->stage;
        result->timings[slot].seconds += now - job->stage_started;
    }
    job->stage = next_stage;
    job->stage_started = now;
}

stemd_status sd_job_progress(sd_job *job, const char *stage, double fraction)
{
    const stemd_runtime *runtime = job->runtime;
    book_time(job, stage);
    job->block_fraction = fraction;
    job->reported_fraction =
        fmin(1, fmax(job->reported_fraction, job->block_start + fraction * job->block_share));
    if (runtime->on_progress)
        runtime->on_progress(runtime->context, stage, job->reported_fraction);
    if (runtime->is_cancelled && runtime->is_cancelled(runtime->context))
        return stemd_fail(job->error, STEMD_ERR_CANCELLED, "cancelled");
    return STEMD_OK;
}

stemd_status sd_job_advance(sd_job *job, const char *stage, double share)
{
    return sd_job_progress(job, stage, fmin(job->block_fraction + share, 1));
}

void sd_job_new_phase(sd_job *job)
{
    job->phase += job->phase_has_costs;
    job->phase_has_costs = false;
}

stemd_status sd_job_unstable(const sd_job *job)
{
    return stemd_fail(job->error, STEMD_ERR_UNSUITABLE,
                      "%s became numerically unstable on this recording with these options",
                      job->result->method);
}

stemd_status sd_job_log_cost(sd_job *job, double cost)
{
    stemd_result *result = job->result;
    if (!isfinite(cost))
        return sd_job_unstable(job);
    if (result->cost_count == job->cost_capacity) {
        size_t capacity = 2 * job->cost_capacity + 256;
        stemd_cost *grown = realloc(result->costs, capacity * sizeof *grown);
        if (!grown)
            return sd_out_of_memory(job->error);
        result->costs = grown;
        job->cost_capacity = capacity;
    }
    stemd_cost *entry = &result->costs[result->cost_count++];
    *entry = (stemd_cost){job->block, job->phase, job->iteration++, cost};
    job->phase_has_costs = true;
    if (job->runtime->on_cost)
        job->runtime->on_cost(job->runtime->context, entry);
    return STEMD_OK;
}
