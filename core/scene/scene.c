#include "core/scene/scene.h"

#include "core/scene/channels.h"
#include "core/scene/coincidence.h"

#include <stdlib.h>
#include <string.h>

/* Six seconds are enough to name the classes, and cost a tenth of a block's pass. */
enum { EXCERPTS = 4, EXCERPT_MS = 1500, CANDIDATES = 16 };
enum { LOW_FREQUENCY_SPEAKER = 0x8 }; /* only a surround mix has this in its channel mask */

/* Chosen to part studio mixes from spaced microphones, and those from close ones, on still scenes.
 */
static const double SPACED_PHASE_DIFFERENCE = 0.24, CLOSE_LEVEL_DIFFERENCE = 0.42;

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

static stemd_status classify(const sd_context *context, sd_network *network, const sd_signal *mix,
                             sd_scene *scene)
{
    size_t excerpt = (size_t)scene->rate * EXCERPT_MS / 1000;
    sd_signal sample = *mix;
    if (mix->length > EXCERPTS * excerpt) {
        sample = sd_signal_buffer(&network->arena, mix->channels, EXCERPTS * excerpt);
        if (network->arena.failed)
            return sd_out_of_memory(context->error);
        cut_excerpts(context->pool, mix, excerpt, &sample);
    }
    return sd_network_shares(network, context, &sample, scene->class_shares);
}

/* False when out of memory. */
static bool find_capture(const sd_signal *mix, const sd_channel_relations *relations,
                         sd_scene *scene)
{
    bool room = !(scene->channel_mask & LOW_FREQUENCY_SPEAKER);
    bool stereo_file = scene->channels == 2 && !scene->separate_files;
    if (stereo_file && room && relations->phase_difference <= SPACED_PHASE_DIFFERENCE &&
        !sd_is_coincident_pair(mix, scene->rate, &room))
        return false;
    scene->capture = relations->independent < 2 ? SD_CAPTURE_MONO
                     : room                     ? SD_CAPTURE_MICROPHONES
                                                : SD_CAPTURE_STUDIO;
    return true;
}

stemd_status sd_scene_measure(const sd_context *context, const sd_signal *mix,
                              const sd_model *classifier, sd_scene *scene)
{
    assert(mix->channels == scene->channels && mix->length > 0);
    sd_channel_relations relations;
    if (!sd_relate_channels(context->pool, mix, scene->rate, &relations) ||
        !find_capture(mix, &relations, scene))
        return sd_out_of_memory(context->error);
    scene->length = mix->length;
    scene->close = relations.level_difference > CLOSE_LEVEL_DIFFERENCE;
    scene->independent = relations.independent;
    scene->dead_channel = relations.dead_channel;
    scene->loudest_channel = sd_loudest_channel(context->pool, mix);
    scene->top_hz = relations.top_hz;
    if (!classifier)
        return STEMD_OK;
    sd_network network;
    stemd_status status = sd_network_init(&network, context, classifier, scene->rate);
    if (!status)
        status = classify(context, &network, mix, scene);
    sd_network_free(&network);
    return status;
}
