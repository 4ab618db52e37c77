/* Which stems a job gives, which classes of the model each stands for, and where the rest goes. */
#include "core/plan/planner.h"

#include "core/base/assignment.h"

#include <stdio.h>
#include <string.h>

/* Classes that no stem claims get an output of the demixer if they hold over this share of the
 * energy. An output for a source that is not there would take bands from those that are. */
static const double WORTH_AN_OUTPUT = 0.15;

static bool demixes(sd_method method)
{
    return method == SD_IDLMA || method == SD_AUXIVA || method == SD_ILRMA;
}

static bool asks_for(const sd_planner *planner, const char *output)
{
    return sd_option_is(planner->request->options, STEMD_OPT_OUTPUT, output);
}

/* With a file for each microphone, a source's best one is its own track. */
static bool gives_tracks(const sd_planner *planner, int stems)
{
    const sd_scene *scene = planner->scene;
    return asks_for(planner, "tracks") || (scene->separate_files && !asks_for(planner, "images") &&
                                           (stems <= scene->channels || asks_for(planner, "mono")));
}

static void add_stem(sd_plan *plan, const char *name)
{
    snprintf(plan->layout.stems[plan->stems++].name, STEMD_NAME_SIZE, "%s", name);
}

void sd_name_source(stemd_stem *stem, int index)
{
    snprintf(stem->name, sizeof stem->name, "source%d", index + 1);
}

static void add_unnamed_stems(const sd_planner *planner, int count)
{
    sd_plan *plan = planner->plan;
    plan->unnamed = true;
    for (plan->stems = 0; plan->stems < count; plan->stems++)
        sd_name_source(&plan->layout.stems[plan->stems], plan->stems);
    sd_settle_number(planner, STEMD_OPT_SOURCES, count);
}

static void add_named_stems(const sd_planner *planner, const sd_stem_list *list)
{
    char text[STEMD_MAX_SOURCES * (STEMD_NAME_SIZE + 1)];
    for (int n = 0, length = 0; n < list->count; n++) {
        add_stem(planner->plan, list->names[n]);
        length += snprintf(text + length, sizeof text - length, n ? ",%s" : "%s", list->names[n]);
    }
    sd_settle_text(planner, STEMD_OPT_STEMS, text);
}

/* A demixer has only so many `outputs`; other spatial models pass 0, and get every class. */
static stemd_status list_stems(const sd_planner *planner, int outputs, sd_stem_list *list)
{
    const sd_model *model = planner->model;
    if (planner->asked[STEMD_OPT_STEMS].set)
        return sd_stem_list_parse(model, planner->asked[STEMD_OPT_STEMS].text, list,
                                  planner->error);
    if (sd_speech_class(model) && !planner->asked[STEMD_OPT_SOURCES].set &&
        !planner->scene->separate_files)
        return sd_stem_list_parse(model, "speech,background", list, planner->error);
    int all = model->info.stem_count;
    int count =
        (int)sd_asked_or(planner->asked, STEMD_OPT_SOURCES, outputs ? SD_MIN(outputs, all) : all);
    if (count > all)
        return stemd_fail(planner->error, STEMD_ERR_UNSUITABLE,
                          "model %s knows only %d kinds of source, not %d; for talkers or several "
                          "of one kind, record with a microphone each and use method=ilrma",
                          model->info.name, all, count);
    unsigned classes = outputs ? sd_loudest_classes(model, planner->scene->class_shares, count)
                               : (1U << count) - 1;
    sd_stem_list_of_classes(model, classes, list);
    /* Masks can split anything, so the last unnamed source takes the classes that are left. */
    if (!outputs && count > 1) {
        list->classes[count - 1] |= list->unclaimed;
        list->unclaimed = 0;
    }
    return STEMD_OK;
}

static stemd_status plan_classes(const sd_planner *planner, int outputs)
{
    sd_plan *plan = planner->plan;
    const double *shares = planner->scene->class_shares;
    bool named = planner->asked[STEMD_OPT_STEMS].set;
    sd_stem_list list = {};
    SD_TRY(list_stems(planner, outputs, &list));
    /* Tracks must follow the microphones, which only the engine or the user can see to. */
    if (planner->asked[STEMD_OPT_SOURCES].set || (!named && gives_tracks(planner, list.count)))
        add_unnamed_stems(planner, list.count);
    else
        add_named_stems(planner, &list);
    unsigned only_class = sd_only_class(planner->model, shares);
    if (only_class && plan->stems > 1 && (plan->unnamed || (outputs && !named)))
        sd_warn(&plan->warnings, "unsuitable_method",
                "the recording is nearly all %s, and %s cannot tell sources of one kind apart; "
                "method=ilrma can, given a microphone for each",
                planner->model->info.stems[__builtin_ctz(only_class)], plan->method);

    memcpy(plan->network.classes, list.classes, sizeof list.classes);
    plan->sources = list.count;
    /* Unlike masks, Demucs' estimates do not add up to the mixture. */
    plan->shows_leftover = planner->paper && planner->method == SD_NETWORK &&
                           planner->model->architecture == SD_HTDEMUCS;
    if (plan->shows_leftover || (outputs ? list.count < outputs : list.unclaimed != 0))
        plan->rest = SD_REST_RESIDUAL;
    if (list.unclaimed && plan->rest == SD_REST_RESIDUAL &&
        (!outputs || list.count == 1 || sd_share_of(shares, list.unclaimed) > WORTH_AN_OUTPUT)) {
        plan->network.classes[plan->sources++] = list.unclaimed;
        return STEMD_OK;
    }
    /* The network mistakes one instrument for another far more often than for a voice. */
    for (int n = 0; !planner->paper && n < list.count; n++)
        if (list.classes[n] != sd_voice_class(planner->model))
            plan->network.classes[n] |= list.unclaimed;
    return STEMD_OK;
}

static stemd_status plan_stems(const sd_planner *planner)
{
    sd_plan *plan = planner->plan;
    int outputs = SD_MAX(planner->scene->channels, 2);
    if (planner->method == SD_IMM) {
        add_stem(plan, "lead");
        add_stem(plan, "accompaniment");
        plan->sources = plan->stems;
        return STEMD_OK;
    }
    unsigned talker = planner->method == SD_IDLMA && !planner->asked[STEMD_OPT_STEMS].set
                          ? sd_talker_class(planner->model)
                          : 0;
    if (plan->model && !talker)
        return plan_classes(planner, planner->method == SD_IDLMA ? outputs : 0);
    /* A demixer can give one talker and the rest, but no more talkers than it has outputs. */
    int found = !planner->talkers          ? outputs
                : demixes(planner->method) ? SD_MIN(planner->talkers, outputs)
                                           : SD_MAX(planner->talkers, 2);
    plan->sources = (int)sd_asked_or(planner->asked, STEMD_OPT_SOURCES, found);
    add_unnamed_stems(planner, plan->sources);
    for (int n = 0; n < plan->sources; n++)
        plan->network.classes[n] = talker;
    if (demixes(planner->method) && plan->sources < outputs)
        plan->rest = SD_REST_RESIDUAL;
    return STEMD_OK;
}

/* Refuses, or warns of, a recording that the method cannot split into so many stems. */
static stemd_status check_suitable(const sd_planner *planner)
{
    static const char advice[] =
        "use method=wiener for music, or method=cacgmm for more talkers than microphones";
    const sd_scene *scene = planner->scene;
    sd_plan *plan = planner->plan;
    if (demixes(planner->method) && SD_MAX(plan->stems, 2) > scene->channels)
        return stemd_fail(
            planner->error, STEMD_ERR_UNSUITABLE,
            "%s needs a microphone for each of %d sources, and the recording has %d channel%s; %s",
            plan->method, SD_MAX(plan->stems, 2), scene->channels, scene->channels > 1 ? "s" : "",
            advice);
    if (demixes(planner->method) && scene->independent && plan->stems > scene->independent)
        sd_warn(&plan->warnings, "unsuitable_method",
                "%s needs a different channel for each of %d sources, and the recording has %d; %s",
                plan->method, plan->stems, scene->independent, advice);
    if (!plan->model && plan->learns_room && !demixes(planner->method) && scene->independent == 1)
        sd_warn(&plan->warnings, "unsuitable_method",
                "%s tells sources apart by where they are, which one channel does not show; use "
                "method=wiener for music",
                plan->method);
    if (demixes(planner->method) && plan->unnamed && planner->talkers > scene->channels)
        sd_warn(&plan->warnings, "unsuitable_method",
                "%s needs a microphone for each talker, and %d are heard on %d channels; use "
                "method=cacgmm",
                plan->method, planner->talkers, scene->channels);
    if ((double)scene->length < SD_SHORT_FOR_A_ROOM * scene->rate)
        return STEMD_OK; /* too little to tell what it sounds like */
    if (plan->learns_room && planner->method != SD_DUONG && scene->capture == SD_CAPTURE_STUDIO &&
        !scene->speech)
        sd_warn(&plan->warnings, "unsuitable_method",
                "this sounds like a studio mix, where %s cannot split what is panned alike; use "
                "method=wiener",
                plan->method);
    if (scene->speech && !planner->asked[STEMD_OPT_STEMS].set &&
        (planner->method == SD_IMM || (plan->model && sd_voice_class(plan->model))))
        sd_warn(&plan->warnings, "unsuitable_method",
                "this sounds like speech, and %s splits music; leave the method to auto, or ask "
                "for stems=speech,background",
                plan->method);
    return STEMD_OK;
}

void sd_warn_of_mixes(stemd_warnings *warnings, uint32_t tracks)
{
    char list[4 * STEMD_MAX_CHANNELS] = "";
    bool several = tracks & (tracks - 1);
    for (int length = 0; tracks; tracks &= tracks - 1)
        length += snprintf(list + length, sizeof list - length, length ? ", %d" : "%d",
                           __builtin_ctz(tracks) + 1);
    if (*list)
        sd_warn(warnings, "no_own_source",
                "%s %s %s no source of %s own, as with a mix, a room microphone or a second one on "
                "the same source, so %s back unchanged",
                several ? "tracks" : "track", list, several ? "have" : "has",
                several ? "their" : "its", several ? "they come" : "it comes");
}

/* A track with no source of its own would lose all that it holds, and one with nothing in common
 * has nothing to lose or to teach. No stage gets them. A clean feed only serves to clean the
 * others. */
static void follow_roles(const sd_planner *planner)
{
    const sd_tracks *tracks = &planner->scene->tracks;
    sd_plan *plan = planner->plan;
    uint32_t mixes = 0;
    plan->channels = 0;
    for (int c = 0; c < planner->scene->channels; c++) {
        plan->image_of[c] = tracks->roles[c] == SD_ROLE_MICROPHONE ? plan->channels : -1;
        mixes |= (uint32_t)(tracks->roles[c] == SD_ROLE_MIX) << c;
        if (tracks->roles[c] < SD_ROLE_CLEAN)
            continue;
        plan->gains[plan->channels] = tracks->gains[c];
        plan->inputs[plan->channels++] = c;
    }
    sd_warn_of_mixes(&plan->warnings, mixes);
    plan->stems = plan->sources = plan->channels;
    plan->close_tracks = tracks->close;
}

/* Gives each named stem the track that holds most of its classes, or where that is in doubt, the
 * one at its place in the list. */
static void match_tracks(const sd_planner *planner)
{
    const double in_doubt = 0.05;
    const sd_scene *scene = planner->scene;
    sd_plan *plan = planner->plan;
    sd_scores scores = {};
    int track_of[STEMD_MAX_MICROPHONES];
    for (int k = 0; k < plan->stems; k++)
        for (int c = 0; c < scene->channels; c++)
            scores.of[k][c] = sd_share_of(scene->channel_shares[c], plan->network.classes[k]) +
                              in_doubt * (k == c);
    sd_best_assignment(&scores, scene->channels, track_of);
    for (int k = 0; k < plan->stems; k++)
        plan->layout.stems[k].microphone = track_of[k];
}

stemd_status sd_check_bypass(const sd_request *request, int tracks, stemd_error *error)
{
    if (request->bypassed & ~sd_all_of(tracks))
        return stemd_fail(error, STEMD_ERR_UNSUITABLE, "bypass is %s, but there are only %d tracks",
                          request->options->values[STEMD_OPT_BYPASS].text, tracks);
    return STEMD_OK;
}

/* Beside one named stem, the residual is all but that. */
static void add_residual(sd_plan *plan)
{
    stemd_stem *stem = &plan->layout.stems[plan->layout.count++];
    snprintf(stem->name, sizeof stem->name, "residual");
    if (plan->stems == 1 && !plan->unnamed)
        sd_name_the_rest(plan->model, plan->layout.stems->name, stem->alias);
}

static stemd_status bypass_tracks(const sd_planner *planner, bool tracks)
{
    unsigned bypassed = planner->request->bypassed;
    sd_plan *plan = planner->plan;
    if (!bypassed)
        return STEMD_OK;
    if (!tracks)
        return stemd_fail(planner->error, STEMD_ERR_UNSUITABLE, "bypass needs output=tracks");
    SD_TRY(sd_check_bypass(planner->request, planner->scene->channels, planner->error));
    sd_settle_text(planner, STEMD_OPT_BYPASS, "");
    for (int k = 0; k < plan->layout.count; k++)
        if (bypassed >> plan->layout.stems[k].microphone & 1)
            plan->image_of[k] = -1;
    return STEMD_OK;
}

/* Stems that a spatial method found in speech, but for tracks with nobody of their own; or the one
 * that holds all the speech. */
static unsigned find_talkers(const sd_planner *planner)
{
    const sd_scene *scene = planner->scene;
    const sd_plan *plan = planner->plan;
    bool by_place =
        plan->unnamed && scene->speech && (!plan->model || sd_talker_class(plan->model));
    unsigned talkers = 0;
    for (int k = 0; k < plan->layout.count; k++) {
        const stemd_stem *stem = &plan->layout.stems[k];
        bool nobody = strcmp(stem->name, "residual") == 0 ||
                      (scene->has_tracks && stem->microphone >= 0 &&
                       scene->tracks.roles[stem->microphone] < SD_ROLE_UNRELATED);
        talkers |= (unsigned)(by_place ? !nobody : strcmp(stem->name, "speech") == 0) << k;
    }
    return talkers;
}

stemd_status sd_plan_outputs(const sd_planner *planner)
{
    const sd_scene *scene = planner->scene;
    sd_plan *plan = planner->plan;
    SD_TRY(plan_stems(planner));
    bool tracks = gives_tracks(planner, plan->stems);
    stemd_layout *layout = &plan->layout;
    layout->rate = scene->rate;
    plan->best_channels = !tracks && asks_for(planner, "mono");
    layout->channel_mask = tracks || plan->best_channels ? 0 : scene->channel_mask;
    layout->count = plan->stems;
    if (plan->rest == SD_REST_RESIDUAL && !tracks)
        add_residual(plan);
    for (int k = 0; k < layout->count; k++) {
        layout->stems[k].channels = tracks || plan->best_channels ? 1 : scene->channels;
        layout->stems[k].microphone = tracks ? k : -1;
        layout->stems[k].rate = scene->rate;
        plan->image_of[k] = k;
    }

    for (; plan->channels < scene->channels; plan->channels++) {
        plan->inputs[plan->channels] = plan->channels;
        plan->gains[plan->channels] = 1;
    }
    /* The papers do not assume that a microphone was put there for a source. */
    if ((scene->separate_files || scene->close || scene->has_tracks) && !planner->paper &&
        plan->learns_room && plan->unnamed && plan->stems == scene->channels &&
        plan->rest == SD_REST_SHARED)
        plan->rest = SD_REST_TO_OWNER;
    if (plan->rest == SD_REST_TO_OWNER && scene->has_tracks && !plan->model)
        follow_roles(planner);
    SD_TRY(check_suitable(planner));
    sd_settle_text(planner, STEMD_OPT_OUTPUT, tracks ? "tracks" : "images");
    if (tracks && plan->stems > scene->channels)
        return stemd_fail(planner->error, STEMD_ERR_UNSUITABLE,
                          "output=%s needs a microphone for each of the %d stems, and the "
                          "recording has %d; use output=images",
                          planner->asked[STEMD_OPT_OUTPUT].text, plan->stems, scene->channels);
    if (tracks && planner->request->classifier.each_channel)
        match_tracks(planner);
    plan->talkers = find_talkers(planner);
    return bypass_tracks(planner, tracks);
}
