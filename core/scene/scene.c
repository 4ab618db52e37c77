#include "core/scene/scene.h"

#include "core/scene/channels.h"
#include "core/scene/coincidence.h"

#include <math.h>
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

/* The lag, of a few samples, at which the two channels are most alike. */
static int likeliest_skew(sd_pool *pool, const sd_signal *mix)
{
    enum { MOST = 4 };
    int skew = 0;
    double most = 0;
    for (int lag = -MOST; mix->length > 2 * MOST && lag <= MOST; lag++) {
        double likeness = sd_long_dot(pool, mix->channel[0] + MOST, mix->channel[1] + MOST + lag,
                                      mix->length - 2 * MOST);
        skew = likeness > most ? lag : skew;
        most = fmax(most, likeness);
    }
    return skew;
}

static stemd_status relate(const sd_context *context, const sd_signal *mix, sd_scene *scene)
{
    sd_channel_relations relations;
    if (!sd_relate_channels(context->pool, mix, scene->rate, &relations) ||
        !find_capture(mix, &relations, scene))
        return sd_out_of_memory(context->error);
    scene->close = relations.level_difference > CLOSE_LEVEL_DIFFERENCE;
    scene->independent = relations.independent;
    scene->dead_channel = relations.dead_channel;
    scene->top_hz = relations.top_hz;
    return STEMD_OK;
}

/* A studio mix may have one channel a sample or so late, from a faulty transfer. */
static stemd_status measure_sample(const sd_context *context, sd_network *network,
                                   const sd_signal *mix, sd_scene *scene)
{
    scene->lively = mix->length;
    scene->loudest_channel = sd_loudest_channel(context->pool, mix);
    scene->skew =
        mix->channels == 2 && !scene->separate_files ? likeliest_skew(context->pool, mix) : 0;
    if (scene->skew) {
        sd_signal in_step = sd_signal_part(mix, 0, mix->length - abs(scene->skew));
        in_step.channel[scene->skew > 0] += abs(scene->skew);
        SD_TRY(relate(context, &in_step, scene));
        scene->skew *= scene->capture == SD_CAPTURE_STUDIO;
    }
    if (!scene->skew)
        SD_TRY(relate(context, mix, scene));
    return network->model ? sd_classify(context, network, mix, scene->rate, scene->class_shares)
                          : STEMD_OK;
}

/* Music is an interlude if what is not panned as in a studio is all talk, and a fair share of the
 * whole. */
static stemd_status look_past_music(const sd_context *context, const sd_survey *survey,
                                    sd_network *network, unsigned voice, sd_scene *scene,
                                    sd_arena *arena)
{
    const double least_share = 0.25, least_seconds = 4, all_talk = 0.85;
    sd_scene talk = *scene;
    sd_signal sample = sd_survey_sample(survey, false, arena);
    if (arena->failed)
        return sd_out_of_memory(context->error);
    if (sample.length == scene->lively ||
        (double)sample.length <
            fmax(least_share * (double)scene->lively, least_seconds * scene->rate))
        return STEMD_OK;
    /* Where talk already prevails, its blocks have only to be searched. */
    if (scene->class_shares[__builtin_ctz(voice)] < all_talk)
        SD_TRY(measure_sample(context, network, &sample, &talk));
    talk.has_interludes = true;
    if (talk.capture == SD_CAPTURE_MICROPHONES &&
        talk.class_shares[__builtin_ctz(voice)] >= all_talk)
        *scene = talk;
    return STEMD_OK;
}

static stemd_status measure(const sd_context *context, const sd_survey *survey,
                            const sd_classifier *classifier, sd_network *network, sd_scene *scene,
                            sd_arena *arena)
{
    if (classifier->model)
        SD_TRY(sd_network_init(network, context, classifier->model, scene->rate));
    scene->length = survey->length;
    scene->has_lively_parts = survey->lively_pieces > 1;
    scene->has_tracks = survey->digests->places && scene->channels > 1;
    sd_signal sample = sd_survey_sample(survey, true, arena);
    sd_signal digest = scene->has_tracks ? sd_survey_digest(survey, arena) : sample;
    if (arena->failed)
        return sd_out_of_memory(context->error);
    SD_TRY(measure_sample(context, network, &sample, scene));
    if (classifier->voice && scene->independent > 1)
        SD_TRY(look_past_music(context, survey, network, classifier->voice, scene, arena));
    for (int c = 0; classifier->each_channel && c < scene->channels; c++) {
        sd_signal channel = sd_signal_channel(&sample, c);
        SD_TRY(sd_classify(context, network, &channel, scene->rate, scene->channel_shares[c]));
    }
    if (!scene->has_tracks)
        return STEMD_OK;
    SD_TRY(sd_tracks_measure(context, &digest, scene->rate, &scene->tracks));
    /* Close microphones are never in phase. If these mostly are, their bleed is electrical. */
    int unpanned = 0;
    for (const sd_piece *piece = survey->sample.pieces;
         piece < survey->sample.pieces + SD_SAMPLE_PIECES; piece++)
        unpanned += !piece->number || piece->steady ? 0 : piece->panned ? -1 : 1;
    scene->has_interludes |= scene->tracks.close && unpanned > 0;
    return STEMD_OK;
}

stemd_status sd_scene_measure(const sd_context *context, const sd_survey *survey,
                              const sd_classifier *classifier, sd_scene *scene)
{
    assert(survey->repaired.channels == scene->channels && survey->length > 0);
    sd_arena arena = {0};
    sd_network network = {0};
    stemd_status status = measure(context, survey, classifier, &network, scene, &arena);
    sd_network_free(&network);
    sd_arena_free(&arena);
    return status;
}
