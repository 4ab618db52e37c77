#include "core/scene/count.h"

#include <math.h>

/* The widths of the density's Gaussian kernel. A head's sway changes a long delay more. */
static const float DELAY_WIDTH_US = 12, DELAY_WIDTH_SHARE = 0.035F, BALANCE_WIDTH = 0.15F;
/* A source is a peak with this share of the bearings, parted from every higher one by a valley
 * under that share of its own height. A talker who moves smears a peak, but leaves no valley. */
static const float LEAST_SHARE = 0.02F, VALLEY = 0.8F;
/* A wall's reflection makes a peak too, but one under this share, and less coherent than the
 * highest. */
static const float REFLECTION_SHARE = 0.035F, REFLECTION_COHERENCE = 0.95F;
/* However few the bearings, a peak needs as many as a syllable or two give. */
static const float LEAST_BEARINGS = 3;
/* Close microphones: a path 27 cm longer to the farthest one, and 6 dB more at the nearest. */
static const float CLOSE_DELAY_US = 800, CLOSE_BALANCE = 0.6F;

/* Under this delay the channels are in step, and from this coherence a frame is dry. */
static const float IN_STEP_US = 40, DRY_COHERENCE = 0.985F;

/* Squared, in kernel widths, on the pair of channels that parts them most. */
static float distance(const sd_bearing *a, const sd_bearing *b, int channels)
{
    float delay = 0, balance = 0;
    for (int c = 1; c < channels; c++) {
        float width =
            DELAY_WIDTH_US + DELAY_WIDTH_SHARE * (fabsf(a->delay[c]) + fabsf(b->delay[c])) / 2;
        delay = SD_MAX(delay, fabsf(a->delay[c] - b->delay[c]) / width);
        balance = SD_MAX(balance, fabsf(a->balance[c] - b->balance[c]) / BALANCE_WIDTH);
    }
    return delay * delay + balance * balance;
}

static float density_at(const sd_bearings *all, const sd_bearing *place)
{
    const float negligible = 20;
    float sum = 0;
    for (int i = 0; i < all->count; i++) {
        float squared = distance(place, &all->items[i], all->channels);
        sum += squared < negligible ? expf(-squared / 2) : 0;
    }
    return sum;
}

static bool dips_between(const sd_bearings *all, const sd_bearing *from, const sd_bearing *to,
                         float level)
{
    enum { STEPS = 11 };
    for (int step = 1; step < STEPS; step++) {
        sd_bearing place = *from;
        for (int c = 1; c < all->channels; c++) {
            place.delay[c] += (to->delay[c] - from->delay[c]) * (float)step / STEPS;
            place.balance[c] += (to->balance[c] - from->balance[c]) * (float)step / STEPS;
        }
        if (density_at(all, &place) < level)
            return true;
    }
    return false;
}

static float coherence_near(const sd_bearings *all, const sd_bearing *place)
{
    float sum = 0, count = 0;
    for (int i = 0; i < all->count; i++)
        if (distance(place, &all->items[i], all->channels) < 4) {
            sum += all->items[i].coherence;
            count++;
        }
    return sum / count;
}

static int count_modes(const sd_bearings *all)
{
    const float neighbourhood = 2.4F;
    float heights[SD_MAX_BEARINGS];
    bool tried[SD_MAX_BEARINGS] = {};
    int peaks[STEMD_MAX_SOURCES], count = 0;
    for (int i = 0; i < all->count; i++)
        heights[i] = density_at(all, &all->items[i]);
    while (count < STEMD_MAX_SOURCES) {
        int next = -1;
        for (int i = 0; i < all->count; i++)
            next = !tried[i] && (next < 0 || heights[i] > heights[next]) ? i : next;
        if (next < 0 || heights[next] < fmaxf(LEAST_SHARE * (float)all->count, LEAST_BEARINGS))
            break;
        const sd_bearing *here = &all->items[next];
        bool is_peak = true;
        for (int i = 0; is_peak && i < all->count; i++)
            is_peak = !tried[i] || distance(here, &all->items[i], all->channels) > neighbourhood;
        for (int n = 0; is_peak && n < count; n++)
            is_peak = dips_between(all, here, &all->items[peaks[n]], VALLEY * heights[next]);
        if (is_peak && count && heights[next] < REFLECTION_SHARE * (float)all->count)
            is_peak = coherence_near(all, here) >=
                      REFLECTION_COHERENCE * coherence_near(all, &all->items[peaks[0]]);
        tried[next] = true;
        if (is_peak)
            peaks[count++] = next;
    }
    return count;
}

/* All channels together part the most directions, but one wrong delay spoils a bearing there. So
 * each channel also counts alone against the first. Any one count may take in a reflection, so it
 * takes two that agree. */
static int count_directions(const sd_bearings *all)
{
    int most = count_modes(all), second = all->channels > 2 ? 0 : most;
    sd_bearings pair = *all;
    pair.channels = 2;
    for (int c = 1; all->channels > 2 && c < all->channels; c++) {
        for (int i = 0; i < all->count; i++) {
            pair.items[i].delay[1] = all->items[i].delay[c];
            pair.items[i].balance[1] = all->items[i].balance[c];
        }
        int count = count_modes(&pair);
        second = SD_MAX(second, SD_MIN(most, count));
        most = SD_MAX(most, count);
    }
    return second;
}

/* The channel that has the source much louder than any other does, or -1. */
static int own_microphone(const sd_bearing *bearing, int channels)
{
    float powers[STEMD_MAX_MICROPHONES] = {1}, second = 0;
    int nearest = 0;
    for (int c = 1; c < channels; c++) {
        powers[c] = (1 - bearing->balance[c]) / (1 + bearing->balance[c] + 1e-6F);
        second = SD_MAX(second, SD_MIN(powers[c], powers[nearest]));
        nearest = powers[c] > powers[nearest] ? c : nearest;
    }
    return powers[nearest] - second > CLOSE_BALANCE * (powers[nearest] + second) ? nearest : -1;
}

/* Bleed is mostly echo, whose delays scatter, so close microphones are counted by level alone. */
sd_count sd_count_sources(const sd_bearings *bearings)
{
    int owned[STEMD_MAX_MICROPHONES] = {}, close = 0, owners = 0, delayed = 0, blurred = 0;
    for (const sd_bearing *item = bearings->items; item < bearings->items + bearings->count;
         item++) {
        int own = own_microphone(item, bearings->channels);
        float longest = 0;
        for (int c = 1; c < bearings->channels; c++)
            longest = SD_MAX(longest, fabsf(item->delay[c]));
        delayed += longest > IN_STEP_US;
        blurred += item->coherence < DRY_COHERENCE;
        if (own >= 0 && longest > CLOSE_DELAY_US) {
            owned[own]++;
            close++;
        }
    }
    for (int c = 0; c < bearings->channels; c++)
        owners += (float)owned[c] > LEAST_SHARE * (float)bearings->count;
    sd_count count = {.close = 3 * close > 2 * bearings->count,
                      .delayed = 3 * delayed > bearings->count,
                      .echoing = 2 * blurred > bearings->count};
    count.sources = count.close ? owners : count_directions(bearings);
    count.sources += !count.sources;
    return count;
}
