#include "core/scene/scene.h"

#include "core/scene/channels.h"
#include "core/scene/coincidence.h"
#include "core/scene/count.h"

#include <math.h>
#include <stdlib.h>

enum { LOW_FREQUENCY_SPEAKER = 0x8 }; /* only a surround mix has this in its channel mask */

/* Chosen to part studio mixes from spaced microphones. */
static const double SPACED_PHASE_DIFFERENCE = 0.24;
/* With this share of the energy in speech, nothing else is there to mislead. */
static const double ALL_TALK = 0.85;

typedef struct {
    const sd_context *context;
    const sd_survey *survey;
    const sd_classifier *classifier;
    sd_network listener, classes;
    sd_arena arena;
} measuring;

/* Pieces of the recording, and the listener's shares of them. */
typedef struct {
    sd_signal audio;
    double shares[STEMD_MAX_SOURCES];
} sample;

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

    scene->independent = relations.independent;
    scene->dead_channel = relations.dead_channel;
    scene->top_hz = relations.top_hz;
    return STEMD_OK;
}

static sd_signal without_skew(const sd_signal *mix, int skew)
{
    sd_signal in_step = sd_signal_part(mix, 0, mix->length - abs(skew));
    in_step.channel[skew > 0] += abs(skew);
    return in_step;
}

/* A studio mix may have one channel a sample or so late, from a faulty transfer. */
static stemd_status measure_sample(measuring *run, sample *heard, sd_scene *scene)
{
    const sd_context *context = run->context;
    const sd_signal *mix = &heard->audio;
    scene->lively = mix->length;
    scene->loudest_channel = sd_loudest_channel(context->pool, mix);
    scene->skew =
        mix->channels == 2 && !scene->separate_files ? likeliest_skew(context->pool, mix) : 0;
    if (scene->skew) {
        sd_signal in_step = without_skew(mix, scene->skew);
        SD_TRY(relate(context, &in_step, scene));
        scene->skew *= scene->capture == SD_CAPTURE_STUDIO;
    }
    if (!scene->skew)
        SD_TRY(relate(context, mix, scene));
    SD_TRY(sd_classify(context, &run->listener, mix, scene->rate, heard->shares));
    scene->speech =
        sd_is_speech(&run->classifier->listener, heard->shares, scene->capture == SD_CAPTURE_MONO);
    return STEMD_OK;
}

/* Music is an interlude if what is not panned as in a studio is all talk, and a fair share of the
 * whole. That part then stands for the recording. */
static stemd_status look_past_music(measuring *run, sample *heard, sd_scene *scene)
{
    const double least_share = 0.25, least_seconds = 4;
    int speech = run->classifier->listener.speech;
    sample unpanned = {.audio = sd_survey_sample(run->survey, false, &run->arena)};
    if (run->arena.failed)
        return sd_out_of_memory(run->context->error);
    if (unpanned.audio.length == scene->lively ||
        (double)unpanned.audio.length <
            fmax(least_share * (double)scene->lively, least_seconds * scene->rate))
        return STEMD_OK;
    /* Where talk already prevails, its blocks have only to be searched. */
    if (heard->shares[speech] >= ALL_TALK) {
        scene->has_interludes = scene->capture == SD_CAPTURE_MICROPHONES;
        return STEMD_OK;
    }
    sd_scene talk = *scene;
    SD_TRY(measure_sample(run, &unpanned, &talk));
    talk.has_interludes = true;
    if (talk.capture == SD_CAPTURE_MICROPHONES && unpanned.shares[speech] >= ALL_TALK) {
        *scene = talk;
        *heard = unpanned;
    }
    return STEMD_OK;
}

/* Among noise or music, only what the listener hears as speech is counted. */
static stemd_status count_sources(measuring *run, const sample *heard, sd_scene *scene)
{
    const sd_context *context = run->context;
    int speech = run->classifier->listener.speech;
    scene->sources = scene->speech;
    if (scene->capture == SD_CAPTURE_MONO || scene->channel_mask & LOW_FREQUENCY_SPEAKER)
        return STEMD_OK;
    /* The others are compared with the first, so that must not be a dead one. */
    sd_signal audio = without_skew(&heard->audio, scene->skew), talk = {};
    float *first = audio.channel[0];
    audio.channel[0] = audio.channel[scene->loudest_channel];
    audio.channel[scene->loudest_channel] = first;
    bool noisy = scene->speech && heard->shares[speech] < ALL_TALK,
         cleans = noisy && run->classifier->counts_talkers;
    if (cleans)
        talk = sd_signal_buffer(&run->arena, audio.channels, audio.length);
    sd_bearings *bearings = sd_arena_alloc(&run->arena, 1, sizeof *bearings);
    if (run->arena.failed)
        return sd_out_of_memory(context->error);
    if (cleans)
        SD_TRY(sd_network_estimate(
            &run->listener, context, &audio,
            &(unsigned){1U << speech | 1U << run->classifier->listener.singing}, 1, &talk));
    if (!sd_take_bearings(context->pool, &audio, cleans ? &talk : nullptr, scene->rate, bearings))
        return sd_out_of_memory(context->error);
    sd_count count = sd_count_sources(bearings);
    if (count.delayed || (count.echoing && scene->speech && !noisy)) {
        scene->capture = SD_CAPTURE_MICROPHONES;
        scene->skew = 0;
    }
    scene->sources = scene->speech || scene->capture == SD_CAPTURE_MICROPHONES ? count.sources : 0;
    scene->close = count.close;
    return STEMD_OK;
}

static stemd_status measure_tracks(measuring *run, sd_scene *scene)
{
    const sd_shelf *shelf = &run->survey->sample;
    sd_signal digest = sd_survey_digest(run->survey, &run->arena);
    if (run->arena.failed)
        return sd_out_of_memory(run->context->error);
    SD_TRY(sd_tracks_measure(run->context, &digest, scene->rate, &scene->tracks));
    scene->close = scene->tracks.close;
    for (int c = 0; c < scene->channels; c++)
        scene->sources += scene->tracks.roles[c] >= SD_ROLE_UNRELATED;
    /* Close microphones are never in phase. If these mostly are, their bleed is electrical. */
    int unpanned = 0;
    for (const sd_piece *piece = shelf->pieces; piece < shelf->pieces + SD_SAMPLE_PIECES; piece++)
        unpanned += !piece->number || piece->steady ? 0 : piece->panned ? -1 : 1;
    scene->has_interludes |= scene->close && unpanned > 0;
    return STEMD_OK;
}

static stemd_status measure_classes(measuring *run, const sd_signal *mix, sd_scene *scene)
{
    const sd_classifier *classifier = run->classifier;
    if (!classifier->model || (classifier->skips_speech && scene->speech) ||
        (classifier->skips_mixes && scene->capture != SD_CAPTURE_MICROPHONES))
        return STEMD_OK;
    SD_TRY(sd_network_init(&run->classes, run->context, classifier->model,
                           (sd_network_settings){.rate = scene->rate}));
    for (int c = 0; classifier->each_channel && c < scene->channels; c++) {
        sd_signal channel = sd_signal_channel(mix, c);
        SD_TRY(sd_classify(run->context, &run->classes, &channel, scene->rate,
                           scene->channel_shares[c]));
    }
    return sd_classify(run->context, &run->classes, mix, scene->rate, scene->class_shares);
}

static stemd_status measure(measuring *run, sd_scene *scene)
{
    const sd_survey *survey = run->survey;
    SD_TRY(sd_network_init(&run->listener, run->context, run->classifier->listener.model,
                           (sd_network_settings){.rate = scene->rate}));
    scene->length = survey->length;
    scene->mean = survey->sum / (double)survey->length;
    scene->deviation = sqrt(fmax(survey->squares - survey->sum * scene->mean, 0) /
                            fmax((double)survey->length - 1, 1));
    scene->has_lively_parts = survey->lively_pieces > 1;
    scene->has_tracks = survey->digests->places && scene->channels > 1;
    sample heard = {.audio = sd_survey_sample(survey, true, &run->arena)};
    if (run->arena.failed)
        return sd_out_of_memory(run->context->error);
    SD_TRY(measure_sample(run, &heard, scene));
    if (run->classifier->finds_interludes && scene->independent > 1)
        SD_TRY(look_past_music(run, &heard, scene));
    SD_TRY(scene->has_tracks ? measure_tracks(run, scene) : count_sources(run, &heard, scene));
    return measure_classes(run, &heard.audio, scene);
}

stemd_status sd_scene_measure(const sd_context *context, const sd_survey *survey,
                              const sd_classifier *classifier, sd_scene *scene)
{
    assert(survey->repaired.channels == scene->channels && survey->length > 0);
    measuring run = {.context = context, .survey = survey, .classifier = classifier};
    stemd_status status = measure(&run, scene);
    sd_network_free(&run.listener);
    sd_network_free(&run.classes);
    sd_arena_free(&run.arena);
    return status;
}
