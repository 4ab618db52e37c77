/* What happens to a block before and after the plan's stages. */
#include "core/stages/completion.h"
#include "core/stages/stages.h"

#include <math.h>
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
    return plan->model
               ? sd_network_init(&chain->network, context, plan->model, plan->split.low_rate)
               : STEMD_OK;
}

void sd_chain_free(sd_chain *chain)
{
    sd_network_free(&chain->network);
    sd_imm_free(&chain->imm);
    sd_model_destroy(chain->postfilter);
    sd_arena_free(&chain->arena);
}

/* Silences the start and end of a block wherever one of the recorders was not running. Nothing can
 * be demixed there, and it would mislead the method about the rest. */
static void keep_common_span(const sd_signal *mix, int rate)
{
    size_t first = 0, end = mix->length;
    for (int c = 0; c < mix->channels; c++) {
        size_t from = 0, to = mix->length;
        while (from < to && mix->channel[c][from] == 0)
            from++;
        while (to > from && mix->channel[c][to - 1] == 0)
            to--;
        if (to > from) {
            first = SD_MAX(first, from);
            end = SD_MIN(end, to);
        }
    }
    for (int c = 0; end > first + rate && c < mix->channels; c++) {
        memset(mix->channel[c], 0, first * sizeof(float));
        memset(mix->channel[c] + end, 0, (mix->length - end) * sizeof(float));
    }
}

/* Fills work->whole with any excerpts and then `fresh`, at the plan's gains and at unit power.
 * False for a silent block. */
static bool fill_block(sd_workspace *work, const sd_signal *fresh)
{
    const sd_plan *plan = work->plan;
    sd_pool *pool = work->context->pool;
    sd_signal recalled = sd_signal_part(&work->whole, 0, work->recalled),
              heard = sd_signal_part(&work->whole, work->recalled, fresh->length);
    double power = 0;
    for (int c = 0; c < fresh->channels; c++) {
        sd_signal channel = sd_signal_channel(fresh, c);
        power += sd_signal_power(pool, &channel) * plan->gains[c] * plan->gains[c];
    }
    if (power < SD_SILENT_POWER)
        return false;
    if (recalled.length)
        sd_excerpts_recall(&work->chain->excerpts, pool, &recalled);
    double energy = power / fresh->channels * (double)heard.length +
                    sd_signal_power(pool, &recalled) * (double)recalled.length;
    work->scale = (float)sqrt((double)work->whole.length / energy);
    sd_signal_blend(pool, &recalled, 0, &recalled, work->scale);
    for (int c = 0; c < fresh->channels; c++) {
        sd_signal from = sd_signal_channel(fresh, c), to = sd_signal_channel(&heard, c);
        work->scales[c] = work->scale * plan->gains[c];
        sd_signal_blend(pool, &to, 0, &from, work->scales[c]);
    }
    if (plan->rest == SD_REST_TO_OWNER)
        keep_common_span(&heard, plan->layout.rate);
    return true;
}

static stemd_status run_stages(sd_workspace *work)
{
    const sd_plan *plan = work->plan;
    stemd_status status = STEMD_OK;
    work->mix = work->whole;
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
    for (int k = 0, used = 0; k < layout->count; k++) {
        if (layout->stems[k].microphone < 0) {
            stems[k] = images[k];
        } else if (images && used < plan->stems && plan->inputs[used] == k) {
            stems[k] = sd_signal_channel(&images[used], used);
            used++;
        } else {
            stems[k] = sd_signal_buffer(block->arena, 1, block->fresh.length);
            if (!block->arena->failed)
                memcpy(stems[k].channel[0], block->fresh.channel[k],
                       stems[k].length * sizeof(float));
        }
    }
}

static stemd_status separate(sd_chain *chain, const sd_block *block, sd_signal *images)
{
    const sd_plan *plan = chain->plan;
    sd_signal fresh = {.channels = plan->channels, .length = block->fresh.length};
    for (int c = 0; c < fresh.channels; c++)
        fresh.channel[c] = block->fresh.channel[plan->inputs[c]];
    size_t recalled = chain->heard_sound ? chain->excerpts.stems * chain->excerpts.excerpt : 0;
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
    if (!fill_block(&work, &fresh)) {
        for (int k = 0; k < sd_image_count(plan); k++)
            images[k] = sd_signal_alloc(block->arena, fresh.channels, fresh.length);
        return STEMD_OK;
    }
    SD_TRY(run_stages(&work));
    chain->heard_sound = true;
    SD_TRY(sd_begin_stage(chain->context, "encode", 0));
    return sd_complete_images(chain->context, plan, &fresh, work.scales, images);
}

stemd_status sd_chain_run(sd_chain *chain, const sd_block *block, sd_signal *stems)
{
    sd_signal images[STEMD_MAX_STEMS] = {0};
    bool separates = chain->plan->stage_count > 0;
    if (separates)
        SD_TRY(separate(chain, block, images));
    else
        chain->heard_sound = true;
    pick_stems(chain->plan, block, separates ? images : NULL, stems);
    return block->arena->failed ? sd_out_of_memory(chain->context->error) : STEMD_OK;
}
