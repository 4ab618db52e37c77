#include "core/stages/far_bleed.h"

#include "core/scene/flaws.h"

#include <math.h>

enum { MOST_TARGETS = STEMD_MAX_MICROPHONES - SD_MAX_REFERENCES, ROUNDS = 2 };
/* A track whose mean power in the block is under this share of its peak holds only room tone and
 * what is left of its own bleed. */
static const double SOUNDING = 5e-3;

typedef struct {
    int count, items[STEMD_MAX_CHANNELS];
} track_list;

static track_list by_loudness(sd_pool *pool, const sd_far_bleed *settings, const sd_signal *tracks)
{
    track_list list = {};
    double shares[STEMD_MAX_CHANNELS];
    for (uint32_t left = settings->sources; left; left &= left - 1) {
        int k = __builtin_ctz(left), place = list.count;
        sd_signal track = sd_signal_channel(tracks, k);
        shares[k] = sd_signal_power(pool, &track) / settings->peaks[k];
        if (shares[k] < SOUNDING)
            continue;
        for (list.count++; place > 0 && shares[list.items[place - 1]] < shares[k]; place--)
            list.items[place] = list.items[place - 1];
        list.items[place] = k;
    }
    return list;
}

/* The last `references` of `chosen` only serve the others. */
static stemd_status cancel(const sd_context *context, const sd_far_bleed *settings,
                           const sd_signal *tracks, const track_list *chosen, int references,
                           sd_arena *arena)
{
    sd_signal even = sd_signal_buffer(arena, chosen->count, tracks->length),
              cleaned = sd_signal_buffer(arena, chosen->count - references, tracks->length);
    if (arena->failed)
        return sd_out_of_memory(context->error);
    sd_canceller_settings canceller = settings->canceller;
    canceller.references = references;
    for (int i = 0; i < even.channels; i++) {
        sd_signal from = sd_signal_channel(tracks, chosen->items[i]),
                  to = sd_signal_channel(&even, i);
        sd_signal_blend(context->pool, &to, 0, &from,
                        (float)(1 / sqrt(settings->peaks[chosen->items[i]])));
        for (int r = 0; r < references; r++)
            canceller.reference[i][r] = cleaned.channels + r;
    }
    SD_TRY(sd_cancel_bleed(context, &canceller, &even, &even, &cleaned));
    for (int i = 0; i < cleaned.channels; i++) {
        sd_signal from = sd_signal_channel(&cleaned, i),
                  to = sd_signal_channel(tracks, chosen->items[i]);
        sd_keep_silence(to.channel[0], settings->rate, &from);
        sd_signal_blend(context->pool, &to, 0, &from,
                        (float)sqrt(settings->peaks[chosen->items[i]]));
    }
    return STEMD_OK;
}

stemd_status sd_cancel_far_bleed(const sd_context *context, const sd_far_bleed *settings,
                                 const sd_signal *tracks)
{
    track_list sources = by_loudness(context->pool, settings, tracks);
    sources.count = SD_MIN(sources.count, ROUNDS * SD_MAX_REFERENCES);
    for (int first = 0; first < sources.count; first += SD_MAX_REFERENCES)
        for (uint32_t left = settings->targets; left;) {
            track_list chosen = {};
            for (; left && chosen.count < MOST_TARGETS; left &= left - 1)
                chosen.items[chosen.count++] = __builtin_ctz(left);
            int references = SD_MIN(sources.count - first, SD_MAX_REFERENCES);
            for (int r = 0; r < references; r++)
                chosen.items[chosen.count++] = sources.items[first + r];
            sd_arena arena = {};
            stemd_status status = cancel(context, settings, tracks, &chosen, references, &arena);
            sd_arena_free(&arena);
            SD_TRY(status);
        }
    return STEMD_OK;
}
