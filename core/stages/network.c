/* The stages whose images come straight from a network. */
#include "core/spatial/panning.h"
#include "core/stages/stages.h"

/* The stems that the network is asked for. The plan's remainder is quicker found from them. */
typedef struct {
    int count;
    unsigned classes[STEMD_MAX_SOURCES];
    sd_signal images[STEMD_MAX_SOURCES], estimates[STEMD_MAX_SOURCES];
} asked_stems;

static stemd_status begin_estimates(sd_workspace *work, const sd_stage *stage, asked_stems *asked)
{
    if (!stage->transposed)
        SD_TRY(sd_make_images(work));
    asked->count = 0;
    for (int n = 0; n < sd_image_count(work->plan); n++)
        if (n != work->plan->remainder) {
            asked->classes[asked->count] = work->plan->network.classes[n];
            asked->images[asked->count] = work->images[n];
            asked->estimates[asked->count++] =
                stage->transposed
                    ? sd_signal_buffer(&work->scratch, work->mix.channels, work->mix.length)
                    : work->images[n];
        }
    return work->scratch.failed ? sd_out_of_memory(work->context->error) : STEMD_OK;
}

static stemd_status end_estimates(const sd_workspace *work, const sd_stage *stage,
                                  const asked_stems *asked)
{
    sd_pool *pool = work->context->pool;
    for (int n = 0; stage->transposed && n < asked->count; n++)
        sd_signal_blend(pool, &asked->images[n], 0.5F, &asked->estimates[n], 0.5F);
    sd_signal_remainder(pool, &work->images[work->plan->remainder], &work->mix, asked->images,
                        asked->count);
    return STEMD_OK;
}

static const sd_network *network_of(const sd_workspace *work, const sd_stage *stage)
{
    return stage->transposed ? &work->chain->transposed : &work->chain->network;
}

stemd_status sd_stage_network(sd_workspace *work, const sd_stage *stage)
{
    asked_stems asked;
    SD_TRY(begin_estimates(work, stage, &asked));
    SD_TRY(sd_network_estimate(network_of(work, stage), work->context, &work->mix, asked.classes,
                               asked.count, asked.estimates));
    return end_estimates(work, stage, &asked);
}

stemd_status sd_stage_panning(sd_workspace *work, const sd_stage *stage)
{
    const sd_network *model = network_of(work, stage);
    sd_masks masks;
    asked_stems asked;
    SD_TRY(sd_begin_stage(work->context, "network", stage->share / 2));
    SD_TRY(sd_network_masks(model, work->context, &work->mix, &masks, &work->scratch));
    SD_TRY(sd_begin_stage(work->context, "panning", stage->share / 2));
    SD_TRY(begin_estimates(work, stage, &asked));
    SD_TRY(sd_panning_filter(work->context, model, &work->mix, &masks, stage->iterations,
                             asked.classes, asked.count, asked.estimates));
    return end_estimates(work, stage, &asked);
}
