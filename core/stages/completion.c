#include "core/stages/completion.h"

#include "core/kernels/kernels.h"
#include "core/scene/flaws.h"

#include <math.h>
#include <string.h>

static float share_of_missing(const sd_plan *plan, int stem, int channel)
{
    if (plan->rest == SD_REST_TO_OWNER)
        return stem == channel ? 1 : 0;
    return plan->rest == SD_REST_RESIDUAL ? 0 : 1 / (float)plan->stems;
}

typedef struct {
    const sd_plan *plan;
    const sd_signal *mix, *images;
    const float *scales;
    bool unstable[SD_CHUNKS];
} completion;

enum { RUN = 2048 };

/* False if a sample is not finite. */
static bool complete_run(const completion *run, int channel, size_t start, size_t count)
{
    const sd_kernels_table *kernels = sd_kernels();
    const sd_plan *plan = run->plan;
    float missing[RUN], gain = run->scales ? 1 / run->scales[channel] : 1;
    memcpy(missing, run->mix->channel[channel] + start, count * sizeof *missing);
    for (int k = 0; k < plan->stems; k++)
        kernels->blend(missing, 1, run->images[k].channel[channel] + start, -gain, count);
    for (int k = 0; k < plan->stems; k++)
        kernels->blend(run->images[k].channel[channel] + start, gain, missing,
                       share_of_missing(plan, k, channel), count);
    if (plan->rest == SD_REST_RESIDUAL)
        memcpy(run->images[plan->stems].channel[channel] + start, missing, count * sizeof *missing);
    return isfinite(sd_dot(missing, missing, count));
}

static void complete_chunk(void *context, size_t chunk, int)
{
    completion *run = context;
    size_t start, end;
    for (sd_chunk_range(run->mix->length, chunk, &start, &end); start < end; start += RUN)
        for (int c = 0; c < run->mix->channels; c++)
            if (!complete_run(run, c, start, SD_MIN(RUN, end - start)))
                run->unstable[chunk] = true;
}

stemd_status sd_complete_images(const sd_context *context, const sd_plan *plan,
                                const sd_signal *mix, const float *scales, sd_signal *images)
{
    completion run = {.plan = plan, .mix = mix, .images = images, .scales = scales};
    sd_pool_run(context->pool, SD_CHUNKS, complete_chunk, &run);
    for (int chunk = 0; chunk < SD_CHUNKS; chunk++)
        if (run.unstable[chunk])
            return sd_unstable(context);
    for (int c = 0; plan->keeps_silence && c < mix->channels; c++) {
        sd_signal at_channel = {.channels = sd_image_count(plan), .length = mix->length};
        for (int k = 0; k < at_channel.channels; k++)
            at_channel.channel[k] = images[k].channel[c];
        sd_keep_silence(mix->channel[c], plan->layout.rate, &at_channel);
    }
    return STEMD_OK;
}
