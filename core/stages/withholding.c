#include "core/stages/withholding.h"

#include "core/scene/flaws.h"
#include "core/scene/hum.h"
#include "core/scene/interludes.h"
#include "core/spatial/refit.h"

#include <math.h>
#include <string.h>

/* Moves the marked moments from `heard` to `out`, which may be nullptr, fading just outside them.
 */
static void take_out(const sd_signal *heard, const bool *marked, size_t moment,
                     const sd_signal *out)
{
    for (size_t at = 0, i = 0; at < heard->length; at += moment, i++) {
        bool after = i && marked[i - 1], before = at + moment < heard->length && marked[i + 1];
        for (size_t t = 0; (marked[i] || after || before) && t < SD_MIN(moment, heard->length - at);
             t++) {
            float rise = ((float)t + 0.5F) / (float)moment;
            float share = marked[i] ? 1 : (after ? 1 - rise : 0) + (before ? rise : 0);
            for (int c = 0; c < heard->channels; c++) {
                float taken = share * heard->channel[c][at + t];
                heard->channel[c][at + t] -= taken;
                if (out)
                    out->channel[c][at + t] = taken;
            }
        }
    }
}

static size_t count_marked(const bool *marked, size_t count)
{
    size_t sum = 0;
    for (size_t i = 0; i < count; i++)
        sum += marked[i];
    return sum;
}

/* Closes the marked moments up, or opens them again as silence, after the excerpts. */
static void close_up(const sd_workspace *work, sd_signal *signal)
{
    size_t moment = sd_moment_length(work->plan->layout.rate), length = work->block->fresh.length,
           kept = 0;
    for (size_t at = 0; at < length; at += moment) {
        size_t count = work->skipped[at / moment] ? 0 : SD_MIN(moment, length - at);
        for (int c = 0; kept < at && c < signal->channels; c++)
            memmove(signal->channel[c] + work->recalled + kept,
                    signal->channel[c] + work->recalled + at, count * sizeof(float));
        kept += count;
    }
    signal->length = work->recalled + kept;
}

static void open_up(const sd_workspace *work, sd_signal *signal)
{
    size_t moment = sd_moment_length(work->plan->layout.rate), length = work->block->fresh.length;
    size_t kept = signal->length - work->recalled;
    for (size_t i = (length + moment - 1) / moment; i-- > 0;) {
        size_t count = SD_MIN(moment, length - i * moment);
        kept -= work->skipped[i] ? 0 : count;
        for (int c = 0; c < signal->channels; c++) {
            float *fresh = signal->channel[c] + work->recalled;
            if (work->skipped[i])
                memset(fresh + i * moment, 0, count * sizeof *fresh);
            else
                memmove(fresh + i * moment, fresh + kept, count * sizeof *fresh);
        }
    }
    signal->length = work->recalled + length;
}

stemd_status sd_withhold_flaws(sd_workspace *work)
{
    enum { LEAST_LEFT = 5000 / SD_MOMENT_MS }; /* to learn from, or mutes are better left in */
    const sd_plan *plan = work->plan;
    sd_arena *arena = work->block->arena;
    sd_signal heard = sd_signal_part(&work->whole, work->recalled, work->block->fresh.length);
    int rate = plan->layout.rate;
    size_t moment = sd_moment_length(rate), count = (heard.length + moment - 1) / moment;
    bool *skipped = sd_arena_alloc(arena, count, sizeof *skipped),
         *no_talk = sd_arena_alloc(arena, count, sizeof *no_talk),
         *withheld = sd_arena_alloc(arena, count, sizeof *withheld);
    if (arena->failed)
        return sd_out_of_memory(work->context->error);
    sd_repair(work->context->pool, &heard, rate);
    if (plan->removes_hum && !sd_remove_hum(work->context->pool, &heard, rate))
        return sd_out_of_memory(work->context->error);
    if (plan->has_interludes) {
        SD_TRY(sd_begin_stage(work->context, "scene", 0));
        SD_TRY(sd_mark_interludes(work->context, &plan->listener, &heard, rate, skipped));
    }
    if (plan->skips_steady)
        sd_mark_steady(&heard, rate, plan->steady_rule, skipped);
    take_out(&heard, skipped, moment, nullptr);
    sd_mark_silence(&heard, rate, skipped);
    work->block->no_talk = memcpy(no_talk, skipped, count * sizeof *no_talk);
    bool all_on = sd_mark_mutes(&heard, rate, withheld);
    if (count_marked(withheld, count) && count_marked(withheld, count) +
                                                 count_marked(skipped, count) +
                                                 LEAST_LEFT / (work->recalled ? 4 : 1) >
                                             count) {
        memset(withheld, 0, count);
        all_on = false;
    }
    for (size_t i = 0; i < count; i++)
        skipped[i] |= withheld[i];
    /* An array needs its excerpts to keep the stems in order, even if a microphone stays off. */
    work->misleading =
        (!all_on && plan->close_tracks) || count_marked(skipped, count) + LEAST_LEFT > count;
    if (count_marked(withheld, count)) {
        work->withheld = sd_signal_alloc(arena, heard.channels, work->whole.length);
        if (arena->failed)
            return sd_out_of_memory(work->context->error);
        sd_signal part = sd_signal_part(&work->withheld, work->recalled, heard.length);
        take_out(&heard, withheld, moment, &part);
    }
    if (count_marked(skipped, count)) {
        work->skipped = skipped;
        close_up(work, &work->whole);
    }
    return STEMD_OK;
}

stemd_status sd_restore_withheld(sd_workspace *work, sd_signal *images)
{
    const sd_context *context = work->context;
    open_up(work, &work->whole);
    for (int k = 0; k < sd_image_count(work->plan); k++)
        open_up(work, &images[k]);
    if (!work->withheld.channels)
        return STEMD_OK;
    SD_TRY(sd_begin_stage(context, "withheld", 0));
    sd_signal_blend(context->pool, &work->withheld, 0, &work->withheld, work->scale);
    SD_TRY(sd_extend_images(context, work->plan->extension, work->plan->extension_bins,
                            &work->whole, &work->withheld, images, work->plan->stems));
    sd_signal_blend(context->pool, &work->whole, 1, &work->withheld, 1);
    return STEMD_OK;
}
