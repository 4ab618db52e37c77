/* method=auto: the method that suits the scene, and the reason to give for it. */
#include "core/plan/planner.h"

#include <stdio.h>

/* The network often hears part of one instrument as another, so these shares are lenient: what the
 * loudest classes must hold to count as all there is, and what unnamed ones may hold unnoticed. */
static const double ALL_THERE_IS = 0.75, MERE_CONFUSION = 0.6;

static const char ONE_CHANNEL[] =
    "on what is in effect one channel, where only a network can separate.";

static void choose(sd_planner *planner, sd_method method, const char *heard, const char *why)
{
    planner->method = method;
    snprintf(planner->plan->reason, sizeof planner->plan->reason, "%s %s", heard, why);
}

static void choose_for_one_kind(sd_planner *planner, const char *heard)
{
    if (planner->scene->capture == SD_CAPTURE_MONO)
        choose(planner, SD_WIENER, heard, ONE_CHANNEL);
    else if (sd_asked_or(planner->asked, STEMD_OPT_SOURCES, planner->talkers) >
             planner->scene->independent)
        choose(planner, planner->paper ? SD_FASTMNMF : SD_CACGMM, heard,
               "with fewer microphones than sources, which rules out demixing.");
    else
        choose(planner, SD_ILRMA, heard,
               "on several microphones, so they are told apart by where they are.");
}

/* On an array the talker model measures a little better than NMF, and fails less often. On close
 * microphones it gains nothing. */
static void choose_for_talkers(sd_planner *planner)
{
    if (planner->scene->capture == SD_CAPTURE_MONO ||
        (planner->talkers == 1 && !planner->asked[STEMD_OPT_SOURCES].set)) {
        planner->model = planner->request->voice_model;
        choose(planner, SD_WIENER, "It sounds like speech",
               planner->scene->capture == SD_CAPTURE_MONO
                   ? "on one channel, so it is lifted out of its background; several talkers stay "
                     "together."
                   : "from one place, so it is lifted out of its background; several talkers there "
                     "stay together.");
        return;
    }
    choose_for_one_kind(planner, "It sounds like talkers");
    if (planner->method == SD_ILRMA && !planner->paper && !planner->scene->close) {
        planner->method = SD_IDLMA;
        planner->model = planner->request->talker_model;
    }
}

/* Whether the recording holds no more sources than microphones, and each stem is one of them. */
static bool fits_the_microphones(const sd_planner *planner, const sd_stem_list *named)
{
    int microphones = planner->scene->independent;
    const double *shares = planner->scene->class_shares;
    if (planner->asked[STEMD_OPT_SOURCES].set)
        return planner->asked[STEMD_OPT_SOURCES].number <= microphones;
    bool few =
        sd_share_of(shares, sd_loudest_classes(planner->model, shares, microphones)) > ALL_THERE_IS;
    bool all_named = named->count == microphones && named->unclaimed &&
                     sd_share_of(shares, named->unclaimed) < MERE_CONFUSION;
    return named->count <= microphones && (few || all_named);
}

static stemd_status choose_for_music(sd_planner *planner, const sd_stem_list *named)
{
    static const char heard[] = "It sounds like music";
    const sd_request *request = planner->request;
    bool mixed = planner->scene->capture != SD_CAPTURE_MICROPHONES;
    if (mixed && request->song_failure.status)
        return (*planner->error = request->song_failure).status;
    if (mixed && request->song_model)
        planner->model = request->song_model;
    if (mixed)
        choose(planner, planner->model->architecture == SD_HTDEMUCS ? SD_NETWORK : SD_WIENER, heard,
               planner->scene->capture == SD_CAPTURE_MONO
                   ? ONE_CHANNEL
                   : "mixed in a studio, where demixing cannot split what is panned alike.");
    else if (!fits_the_microphones(planner, named))
        choose(planner, SD_DUONG, heard,
               "in a room, with more sources than microphones, which rules out demixing.");
    else
        choose(planner, SD_IDLMA, heard,
               "in a room, with a microphone for each source, which demixing separates most "
               "cleanly.");
    return STEMD_OK;
}

stemd_status sd_choose_method(sd_planner *planner)
{
    const sd_scene *scene = planner->scene;
    const sd_model *model = planner->model;
    const stemd_option_value *stems = &planner->asked[STEMD_OPT_STEMS];
    sd_stem_list named = {};
    if (stems->set)
        SD_TRY(sd_stem_list_parse(model, stems->text, &named, planner->error));
    unsigned only_class = sd_only_class(model, scene->class_shares);
    bool too_many =
        sd_asked_or(planner->asked, STEMD_OPT_SOURCES, scene->channels) > model->info.stem_count;
    if (planner->request->plain_tracks)
        choose_for_one_kind(planner, "There is a track for each of the sources");
    else if (!stems->set && sd_talker_class(model))
        choose(planner, SD_IDLMA, "The model follows talkers,", "which serves demixing.");
    else if (sd_speech_class(model))
        choose(planner, SD_WIENER, "The model lifts speech out of its background,",
               "which needs no more than its masks.");
    else if (scene->speech && planner->request->classifier.skips_speech)
        choose_for_talkers(planner);
    else if (!stems->set && scene->capture == SD_CAPTURE_MICROPHONES && (only_class || too_many))
        choose(planner, SD_FASTMNMF, "It sounds like instruments in a room",
               "that the network cannot tell apart, so they are told apart by where they are.");
    else
        return choose_for_music(planner, &named);
    return STEMD_OK;
}
