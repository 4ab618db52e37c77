#include "core/plan/planner.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

/* Under so many seconds, any method has too little to go on. */
static const double SHORT_FOR_ANYTHING = 0.5;
/* A top under this share of the rate, which is 60 % of the band, is worth a warning. */
static const double NARROW_TOP = 0.3;

double sd_settle_number(const sd_planner *planner, stemd_option option, double fallback)
{
    stemd_option_value *used = &planner->plan->used.values[option];
    *used = planner->asked[option];
    if (used->set)
        return used->number;
    *used = (stemd_option_value){.set = true, .number = fallback};
    if (stemd_option_describe(option)->type == STEMD_TYPE_BOOLEAN)
        snprintf(used->text, sizeof used->text, "%s", fallback ? "true" : "false");
    else
        snprintf(used->text, sizeof used->text, "%.10g", fallback);
    return fallback;
}

static const char *note_text(const sd_planner *planner, stemd_option option, const char *text)
{
    stemd_option_value *used = &planner->plan->used.values[option];
    used->set = true;
    snprintf(used->text, sizeof used->text, "%s", text);
    return used->text;
}

const char *sd_settle_text(const sd_planner *planner, stemd_option option, const char *fallback)
{
    const stemd_option_value *asked = &planner->asked[option];
    return note_text(planner, option, asked->set ? asked->text : fallback);
}

sd_stft_shape sd_settle_stft(const sd_planner *planner, int rate, sd_window window,
                             double window_ms, int overlap)
{
    static const char *const names[] = {"hann", "hamming", "sine"};
    const char *name = sd_settle_text(planner, STEMD_OPT_WINDOW, names[window]);
    sd_stft_shape shape = {
        .window = (sd_window)sd_list_find(stemd_option_describe(STEMD_OPT_WINDOW)->choices, name)};

    double per_ms = rate / 1000.0;
    const stemd_option_value *asked_hop = &planner->asked[STEMD_OPT_HOP_MS];
    if (asked_hop->set) /* within the 2 to 16 hops that the options allow, after rounding */
        window_ms = fmin(fmax(window_ms, 2 * asked_hop->number), 15 * asked_hop->number);
    window_ms = (double)sd_fft_fast_size((size_t)lround(window_ms * per_ms)) / per_ms;
    shape.size = (size_t)lround(sd_settle_number(planner, STEMD_OPT_WINDOW_MS, window_ms) * per_ms);
    size_t default_hop = shape.size / overlap;
    double hop_ms = sd_settle_number(planner, STEMD_OPT_HOP_MS, (double)default_hop / per_ms);
    shape.hop = SD_MIN((size_t)lround(hop_ms * per_ms), shape.size / 2);
    return shape;
}

static void warn_of_faults(const sd_scene *scene, sd_plan *plan)
{
    double seconds = (double)scene->length / scene->rate;
    if (seconds < (plan->learns_room ? SD_SHORT_FOR_A_ROOM : SHORT_FOR_ANYTHING)) {
        sd_warn(&plan->warnings, "short_input",
                "the recording lasts only %.3g s, too little to separate well", seconds);
        return;
    }
    if (!scene->independent) {
        sd_warn(&plan->warnings, "silent_input", "the recording is silent, and so are its stems");
        return;
    }
    if (scene->dead_channel >= 0)
        sd_warn(&plan->warnings, "dead_channel", "channel %d is silent", scene->dead_channel + 1);
    else if (scene->independent < scene->channels)
        sd_warn(&plan->warnings, "identical_channels", "%s apart from level, so %s",
                scene->independent == 1 ? "the channels are the same"
                                        : "some channels are copies or mixes of others",
                scene->independent == 1 ? "the recording is in effect mono" : "they add nothing");
    if (scene->top_hz < NARROW_TOP * scene->rate)
        sd_warn(&plan->warnings, "empty_band",
                "the recording holds nothing above about %.1f kHz, so neither do its stems",
                scene->top_hz / 1000);
}

stemd_status sd_plan_make(const sd_request *request, const sd_scene *scene, sd_plan *plan,
                          stemd_error *error)
{
    *plan = (sd_plan){};
    sd_planner planner = {.request = request,
                          .asked = request->options->values,
                          .scene = scene,
                          .plan = plan,
                          .error = error,
                          .method = sd_method_asked(request->options),
                          .model = request->model};
    planner.paper = strcmp(sd_settle_text(&planner, STEMD_OPT_PRESET, "best"), "paper") == 0;
    sd_settle_text(&planner, STEMD_OPT_FORMAT, "wav");
    /* The papers have a source for each microphone, and so do tracks. */
    if (scene->speech && !planner.paper && !scene->separate_files && !request->wants_tracks)
        planner.talkers = scene->sources;
    if (planner.method == SD_AUTO)
        SD_TRY(sd_choose_method(&planner));
    plan->method = stemd_method_describe(planner.method)->name;
    note_text(&planner, STEMD_OPT_METHOD, plan->method);
    if (sd_method_takes(planner.method, STEMD_OPT_MODEL)) {
        plan->model = planner.model;
        sd_settle_text(&planner, STEMD_OPT_MODEL, plan->model->info.name);
    }
    plan->learns_room = sd_learns_room(planner.method);
    for (stemd_option option = STEMD_OPT_CHANNELS; option <= STEMD_OPT_NAMING; option++)
        plan->used.values[option] = planner.asked[option];
    if (scene->separate_files)
        sd_settle_text(&planner, STEMD_OPT_ALIGN, "auto");
    SD_TRY(sd_plan_outputs(&planner));
    SD_TRY(sd_plan_chain(&planner));
    warn_of_faults(scene, plan);
    return STEMD_OK;
}
