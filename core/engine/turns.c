#include "core/engine/turns.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* A stem's power in one moment, and that of the channels that it was taken from. */
struct sd_level {
    float own, heard;
};

/* Quantiles of a stem's moments: its noise floor, and its voice when raised. */
static const double FLOOR_QUANTILE = 0.03, VOICE_QUANTILE = 0.97;
/* Ratios of power. A talker is heard where their stem is over its floor, near its own usual level,
 * more than what separation leaves of a microphone's sound, and not far under a rival. */
static const float OVER_FLOOR = 5, UNDER_VOICE = 3e-4F, OF_HEARD = 0.05F, UNDER_RIVAL = 0.03F;
/* In seconds: the pause that ends a turn, the sound under which one is a knock or a breath, and
 * what is added at each end for soft onsets. A pause runs out faster while another talks. */
static const double PAUSE = 1.35, LEAST_SOUND = 0.15, MARGIN = 0.1, WHILE_ANOTHER_TALKS = 1.5;

stemd_status sd_turn_log_add(sd_turn_log *log, const sd_outcome *outcome, const sd_block *block,
                             const sd_signal *stems, stemd_error *error)
{
    const stemd_layout *layout = &outcome->layout;
    size_t moment = sd_moment_length(layout->rate), start = (size_t)block->start,
           end = (start + block->fresh.length) / moment;
    struct sd_level *levels = realloc(log->levels, (end + 1) * layout->count * sizeof *levels);
    if (!levels)
        return sd_out_of_memory(error);
    log->levels = levels;
    for (; log->moments < end; log->moments++) {
        size_t at = log->moments * moment - start;
        bool talking = !block->no_talk || !block->no_talk[at / moment];
        double heard[STEMD_MAX_CHANNELS] = {}, all = 0;
        for (int c = 0; c < block->fresh.channels; c++)
            all += heard[c] = sd_energy_about_mean(block->fresh.channel[c] + at, moment);
        for (int k = 0; k < layout->count; k++) {
            int microphone = layout->stems[k].microphone;
            double own = 0;
            for (int c = 0; talking && outcome->talkers >> k & 1 && c < stems[k].channels; c++)
                own += sd_energy_about_mean(stems[k].channel[c] + at, moment);
            levels[log->moments * layout->count + k] = (struct sd_level){
                .own = (float)own, .heard = (float)(microphone < 0 ? all : heard[microphone])};
        }
    }
    return STEMD_OK;
}

typedef struct {
    const sd_turn_log *log;
    int stems;
    double moment_seconds;
    uint32_t *voices; /* for each moment, a bit for each stem that is heard */
} talk;

static void mark_voices(const talk *run, float *spare)
{
    const struct sd_level *levels = run->log->levels;
    float least[STEMD_MAX_STEMS], voice[STEMD_MAX_STEMS];
    for (int k = 0; k < run->stems; k++) {
        size_t count = 0;
        for (size_t i = 0; i < run->log->moments; i++)
            if (levels[i * run->stems + k].own > 0)
                spare[count++] = levels[i * run->stems + k].own;
        voice[k] = sd_quantile(spare, count, VOICE_QUANTILE) + 1e-30F;
        least[k] =
            fmaxf(OVER_FLOOR * sd_quantile(spare, count, FLOOR_QUANTILE), UNDER_VOICE * voice[k]);
    }
    for (size_t i = 0; i < run->log->moments; i++, levels += run->stems) {
        float loudest = 0;
        for (int k = 0; k < run->stems; k++)
            loudest = fmaxf(loudest, levels[k].own / voice[k]);
        for (int k = 0; k < run->stems; k++)
            if (levels[k].own > least[k] && levels[k].own > OF_HEARD * levels[k].heard &&
                levels[k].own / voice[k] > UNDER_RIVAL * loudest)
                run->voices[i] |= 1U << k;
    }
}

/* The moment after the end of the turn that starts at `first`. Gives its seconds of sound. */
static size_t end_of_turn(const talk *run, int stem, size_t first, double *sound)
{
    size_t end = first;
    double pause = *sound = 0;
    for (size_t i = first; i < run->log->moments && pause <= PAUSE; i++) {
        pause += (run->voices[i] ? WHILE_ANOTHER_TALKS : 1) * run->moment_seconds;
        if (run->voices[i] >> stem & 1) {
            end = i + 1;
            *sound += run->moment_seconds;
            pause = 0;
        }
    }
    return end;
}

/* Returns how many, and fills `items` unless it is nullptr. */
static size_t list_turns(const talk *run, stemd_turn *items)
{
    size_t count = 0, ends[STEMD_MAX_STEMS] = {};
    double last = (double)run->log->moments * run->moment_seconds, sound;
    for (size_t i = 0; i < run->log->moments; i++)
        for (int k = 0; k < run->stems; k++) {
            if (i < ends[k] || !(run->voices[i] >> k & 1))
                continue;
            ends[k] = end_of_turn(run, k, i, &sound);
            if (sound >= LEAST_SOUND && items)
                items[count] =
                    (stemd_turn){.stem = k,
                                 .start = fmax((double)i * run->moment_seconds - MARGIN, 0),
                                 .end = fmin((double)ends[k] * run->moment_seconds + MARGIN, last)};
            count += sound >= LEAST_SOUND;
        }
    return count;
}

stemd_status sd_find_turns(const sd_turn_log *log, const sd_outcome *outcome, stemd_turns *turns,
                           stemd_error *error)
{
    sd_arena arena = {};
    int rate = outcome->layout.rate;
    talk run = {.log = log,
                .stems = outcome->layout.count,
                .moment_seconds = (double)sd_moment_length(rate) / rate,
                .voices = sd_arena_alloc(&arena, log->moments + 1, sizeof *run.voices)};
    float *spare = sd_arena_buffer(&arena, log->moments + 1);
    if (!arena.failed) {
        mark_voices(&run, spare);
        turns->items = calloc(list_turns(&run, nullptr) + 1, sizeof *turns->items);
    }
    if (turns->items)
        turns->count = list_turns(&run, turns->items);
    sd_arena_free(&arena);
    return turns->items ? STEMD_OK : sd_out_of_memory(error);
}
