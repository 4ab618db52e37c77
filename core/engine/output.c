#include "core/engine/output.h"

#include "core/kernels/kernels.h"

#include <math.h>
#include <string.h>

stemd_status sd_output_begin(sd_output *output, const sd_context *context, stemd_writer *writer,
                             stemd_layout *layout, size_t overlap, sd_arena *arena)
{
    *output = (sd_output){.writer = writer, .layout = layout, .overlap = overlap};
    for (int k = 0; k < layout->count; k++)
        output->tails[k] = sd_signal_alloc(arena, layout->stems[k].channels, overlap);
    return arena->failed ? sd_out_of_memory(context->error)
                         : writer->begin(writer->state, layout, context->error);
}

stemd_status sd_output_silence(sd_output *output, const sd_context *context, int64_t length)
{
    for (; length > 0; length -= (int64_t)output->overlap) {
        SD_TRY(sd_check_cancelled(context));
        for (int k = 0; k < output->layout->count; k++)
            SD_TRY(output->writer->write(output->writer->state, k,
                                         (const float *const *)output->tails[k].channel,
                                         SD_MIN((size_t)length, output->overlap), context->error));
    }
    return STEMD_OK;
}

/* The output for a talker who does not speak is a faint remnant of the others, and can be louder at
 * their microphones than at its own. Dropping it there gives that part back to them. */
static void drop_absent_sources(sd_pool *pool, const sd_signal *mix, double scale,
                                sd_signal *images)
{
    const double least_share = 0.02; /* of the energy at their own microphone */
    for (int k = 0; k < mix->channels; k++) {
        double own = sd_long_dot(pool, images[k].channel[k], images[k].channel[k], mix->length) /
                     (scale * scale);
        bool absent =
            own < least_share * sd_long_dot(pool, mix->channel[k], mix->channel[k], mix->length);
        for (int c = 0; absent && c < mix->channels; c++)
            if (c != k)
                memset(images[k].channel[c], 0, mix->length * sizeof(float));
    }
}

static float share_of_missing(const sd_plan *plan, int stem, int channel)
{
    if (plan->rest == SD_REST_TO_OWNER)
        return stem == channel ? 1 : 0;
    return plan->rest == SD_REST_RESIDUAL ? 0 : 1 / (float)plan->stems;
}

typedef struct {
    const sd_plan *plan;
    const sd_signal *mix, *images;
    float gain;
    bool unstable[SD_CHUNKS];
} completion;

enum { RUN = 2048 };

/* False if a sample is not finite. */
static bool complete_run(const completion *run, int channel, size_t start, size_t count)
{
    const sd_kernels_table *kernels = sd_kernels();
    const sd_plan *plan = run->plan;
    float missing[RUN];
    memcpy(missing, run->mix->channel[channel] + start, count * sizeof *missing);
    for (int k = 0; k < plan->stems; k++)
        kernels->blend(missing, 1, run->images[k].channel[channel] + start, -run->gain, count);
    for (int k = 0; k < plan->stems; k++)
        kernels->blend(run->images[k].channel[channel] + start, run->gain, missing,
                       share_of_missing(plan, k, channel), count);
    if (plan->rest == SD_REST_RESIDUAL)
        memcpy(run->images[plan->stems].channel[channel] + start, missing, count * sizeof *missing);
    return isfinite(sd_dot(missing, missing, count));
}

static void complete_chunk(void *context, size_t chunk, int thread)
{
    (void)thread;
    completion *run = context;
    size_t start, end;
    for (sd_chunk_range(run->mix->length, chunk, &start, &end); start < end; start += RUN)
        for (int c = 0; c < run->mix->channels; c++)
            if (!complete_run(run, c, start, SD_MIN(RUN, end - start)))
                run->unstable[chunk] = true;
}

stemd_status sd_complete_images(const sd_context *context, const sd_plan *plan,
                                const sd_signal *mix, double scale, sd_signal *images)
{
    if (plan->rest == SD_REST_TO_OWNER)
        drop_absent_sources(context->pool, mix, scale, images);
    completion run = {.plan = plan, .mix = mix, .images = images, .gain = (float)(1 / scale)};
    sd_pool_run(context->pool, SD_CHUNKS, complete_chunk, &run);
    for (int chunk = 0; chunk < SD_CHUNKS; chunk++)
        if (run.unstable[chunk])
            return sd_unstable(context);
    return STEMD_OK;
}

static void cross_fade(const float *from, float *to, size_t length)
{
    for (size_t t = 0; t < length; t++) {
        float x = ((float)t + 0.5F) / (float)length;
        to[t] = from[t] + x * x * (3 - 2 * x) * (to[t] - from[t]);
    }
}

typedef struct {
    sd_output *output;
    const sd_signal *images;
    bool last;
    stemd_error errors[STEMD_MAX_STEMS];
} writing;

static void write_stem(void *context, size_t k, int thread)
{
    (void)thread;
    writing *run = context;
    const sd_output *output = run->output;
    int microphone = output->layout->stems[k].microphone;
    sd_signal stem =
        microphone < 0 ? run->images[k] : sd_signal_channel(&run->images[k], microphone);
    size_t ready = stem.length - (run->last ? 0 : output->overlap);
    for (int c = 0; c < stem.channels; c++) {
        float *tail = output->tails[k].channel[c];
        if (output->has_tails)
            cross_fade(tail, stem.channel[c], output->overlap);
        memcpy(tail, stem.channel[c] + ready, (stem.length - ready) * sizeof *tail);
    }
    run->errors[k].status = output->writer->write(
        output->writer->state, (int)k, (const float *const *)stem.channel, ready, &run->errors[k]);
}

stemd_status sd_output_write(sd_output *output, const sd_context *context, sd_signal *images,
                             bool last)
{
    writing run = {.output = output, .images = images, .last = last};
    sd_pool_run(output->writer->concurrent ? context->pool : NULL, output->layout->count,
                write_stem, &run);
    output->has_tails = true;
    for (int k = 0; k < output->layout->count; k++)
        if (run.errors[k].status)
            return (*context->error = run.errors[k]).status;
    return STEMD_OK;
}
