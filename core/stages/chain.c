/* What happens to a block before and after the plan's stages. */
#include "core/stages/completion.h"
#include "core/stages/withholding.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* A source's excerpt takes a tenth of the longest block, and all of them at most a third. */
enum { EXCERPT_PARTS = 10, RECALLED_PARTS = 3 };

stemd_status sd_chain_init(sd_chain *chain, const sd_plan *plan, const sd_context *context,
                           size_t longest)
{
    *chain = (sd_chain){.plan = plan, .context = context};
    if (plan->learns_room && longest)
        sd_excerpts_init(&chain->excerpts, plan->stems, plan->channels,
                         longest / SD_MAX(EXCERPT_PARTS, RECALLED_PARTS * plan->stems),
                         &chain->arena);
    if (chain->arena.failed)
        return sd_out_of_memory(context->error);
    if (plan->imm.rate)
        return sd_imm_init(&chain->imm, context, &plan->imm);
    if (plan->transposed_rate)
        SD_TRY(sd_network_init(&chain->transposed, context, plan->model,
                               (sd_network_settings){.rate = plan->transposed_rate}));
    return plan->model
               ? sd_network_init(&chain->network, context, plan->model, plan->network_settings)
               : STEMD_OK;
}

void sd_chain_free(sd_chain *chain)
{
    sd_network_free(&chain->network);
    sd_network_free(&chain->transposed);
    sd_imm_free(&chain->imm);
    sd_model_destroy(chain->postfilter);
    sd_arena_free(&chain->arena);
}

/* Makes the second channel earlier by so many samples, or later. */
static void advance(const sd_signal *signal, int samples)
{
    size_t count = SD_MIN((size_t)abs(samples), signal->length), rest = signal->length - count;
    float *channel = signal->channel[1];
    if (samples && signal->channels == 2)
        memmove(channel + (samples < 0 ? count : 0), channel + (samples < 0 ? 0 : count),
                rest * sizeof *channel);
}

/* Fills work->whole with any excerpts and then `fresh`, at the plan's gains, without its flaws, and
 * at unit power. Leaves work->scale zero if that leaves nothing. */
static stemd_status fill_block(sd_workspace *work, const sd_signal *fresh)
{
    const sd_plan *plan = work->plan;
    sd_pool *pool = work->context->pool;
    sd_signal recalled = sd_signal_part(&work->whole, 0, work->recalled),
              heard = sd_signal_part(&work->whole, work->recalled, fresh->length);
    for (int c = 0; c < fresh->channels; c++) {
        sd_signal from = sd_signal_channel(fresh, c), to = sd_signal_channel(&heard, c);
        sd_signal_blend(pool, &to, 0, &from, plan->gains[c]);
    }
    advance(&heard, plan->skew);
    if (plan->mends)
        SD_TRY(sd_withhold_flaws(work));
    heard.length = work->whole.length - work->recalled;
    double power = heard.length ? sd_signal_power(pool, &heard) : 0;
    if (power < SD_SILENT_POWER)
        return STEMD_OK;
    if (recalled.length)
        sd_excerpts_recall(&work->chain->excerpts, pool, &recalled);
    double energy =
        power * (double)heard.length + sd_signal_power(pool, &recalled) * (double)recalled.length;
    work->scale = (float)sqrt((double)work->whole.length / energy);
    sd_signal_blend(pool, &work->whole, 0, &work->whole, work->scale);
    for (int c = 0; c < fresh->channels; c++)
        work->scales[c] = work->scale * plan->gains[c];
    return STEMD_OK;
}

static stemd_status run_stages(sd_workspace *work)
{
    const sd_plan *plan = work->plan;
    stemd_status status = STEMD_OK;
    work->mix = work->whole;
    work->chain->network.whole = (sd_whole){.mean = plan->whole.mean * work->scale,
                                            .deviation = plan->whole.deviation * work->scale,
                                            .ends_here = work->block->last && plan->segment_stride};
    for (int i = 0; !status && !work->finished && i < plan->stage_count; i++) {
        status = sd_run_stage(work, &plan->stages[i]);
        sd_arena_free(&work->scratch);
    }
    sd_stft_destroy(work->stft);
    sd_arena_free(&work->spectra);
    sd_bands_free(&work->bands);
    return status;
}

/* A track that no stage touches is a copy of its channel. */
static void pick_stems(const sd_plan *plan, const sd_block *block, const sd_signal *images,
                       sd_signal *stems)
{
    const stemd_layout *layout = &plan->layout;
    for (int k = 0; k < layout->count; k++) {
        int microphone = layout->stems[k].microphone, channel = 0;
        if (microphone < 0) {
            stems[k] = images[k];
        } else if (plan->stage_count && plan->image_of[k] >= 0) {
            while (plan->inputs[channel] != microphone)
                channel++;
            stems[k] = sd_signal_channel(&images[plan->image_of[k]], channel);
        } else {
            stems[k] = sd_signal_buffer(block->arena, 1, block->fresh.length);
            if (!block->arena->failed)
                memcpy(stems[k].channel[0], block->fresh.channel[microphone],
                       stems[k].length * sizeof(float));
        }
    }
}

static stemd_status separate(sd_chain *chain, sd_block *block, sd_signal *images)
{
    const sd_plan *plan = chain->plan;
    sd_signal fresh = {.channels = plan->channels, .length = block->fresh.length};
    for (int c = 0; c < fresh.channels; c++)
        fresh.channel[c] = block->fresh.channel[plan->inputs[c]];
    size_t recalled = chain->has_learnt ? chain->excerpts.stems * chain->excerpts.excerpt : 0;
    sd_workspace work = {
        .chain = chain,
        .plan = plan,
        .context = chain->context,
        .block = block,
        .whole = sd_signal_buffer(block->arena, fresh.channels, recalled + fresh.length),
        .recalled = recalled,
        .images = images,
        .random = {plan->seed}};
    if (block->arena->failed)
        return sd_out_of_memory(chain->context->error);
    SD_TRY(fill_block(&work, &fresh));
    if (work.scale)
        SD_TRY(run_stages(&work));
    chain->has_learnt |= work.scale > 0 && !work.misleading;
    for (int k = 0; k < sd_image_count(plan); k++)
        if (work.scale)
            advance(&images[k], -plan->skew);
        else
            images[k] = sd_signal_alloc(block->arena, fresh.channels, fresh.length);
    if (block->arena->failed)
        return sd_out_of_memory(chain->context->error);
    SD_TRY(sd_begin_stage(chain->context, "encode", 0));
    return sd_complete_images(chain->context, plan, &fresh, work.scale ? work.scales : nullptr,
                              images);
}

stemd_status sd_chain_run(sd_chain *chain, sd_block *block, sd_signal *stems)
{
    sd_signal images[STEMD_MAX_IMAGES] = {};
    if (chain->plan->stage_count)
        SD_TRY(separate(chain, block, images));
    pick_stems(chain->plan, block, images, stems);
    return block->arena->failed ? sd_out_of_memory(chain->context->error) : STEMD_OK;
}
