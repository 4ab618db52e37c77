#include "core/scene/content.h"

#include <stdlib.h>
#include <string.h>

/* Six seconds are enough to name the classes, and cost a tenth of a block's pass. */
enum { EXCERPTS = 4, EXCERPT_MS = 1500, CANDIDATES = 16 };

typedef struct {
    double power;
    size_t start;
} candidate;

static int louder_first(const void *first, const void *second)
{
    const candidate *a = first, *b = second;
    return a->power != b->power ? (a->power < b->power) - (a->power > b->power)
                                : (a->start > b->start) - (a->start < b->start);
}

/* Takes a fairly loud excerpt from each part of the signal. The very loudest is too often a clap or
 * a knocked microphone. */
static void cut_excerpts(sd_pool *pool, const sd_signal *mix, size_t excerpt, sd_signal *sample)
{
    size_t part = mix->length / EXCERPTS, count = SD_MIN(part / excerpt, CANDIDATES);
    for (size_t k = 0; k < EXCERPTS; k++) {
        candidate candidates[CANDIDATES];
        for (size_t i = 0; i < count; i++) {
            size_t start = k * part + i * excerpt;
            sd_signal piece = sd_signal_part(mix, start, excerpt);
            candidates[i] = (candidate){.power = sd_signal_power(pool, &piece), .start = start};
        }
        qsort(candidates, count, sizeof *candidates, louder_first);
        size_t pick = count / 3;
        while (pick > 0 && candidates[pick].power == 0)
            pick--;
        for (int c = 0; c < mix->channels; c++)
            memcpy(sample->channel[c] + k * excerpt, mix->channel[c] + candidates[pick].start,
                   excerpt * sizeof(float));
    }
}

stemd_status sd_classify(const sd_context *context, sd_network *network, const sd_signal *mix,
                         int rate, double *shares)
{
    size_t excerpt = (size_t)rate * EXCERPT_MS / 1000;
    sd_signal sample = *mix;
    if (mix->length > EXCERPTS * excerpt) {
        sample = sd_signal_buffer(&network->arena, mix->channels, EXCERPTS * excerpt);
        if (network->arena.failed)
            return sd_out_of_memory(context->error);
        cut_excerpts(context->pool, mix, excerpt, &sample);
    }
    return sd_network_shares(network, context, &sample, shares);
}

bool sd_is_speech(const sd_listener *listener, const double *shares, bool mono)
{
    const double least_share = 0.15; /* the network finds up to this much talk in drums or noise */
    /* With several channels the methods for music part a voice from loud instruments better. */
    double lead = mono ? 1 : 2;
    return shares[listener->speech] >
           SD_MAX(lead * (shares[listener->singing] + shares[listener->music]), least_share);
}
