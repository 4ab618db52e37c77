/* The methods, and all that can be checked or loaded before any audio is read. */
#include "core/plan/planner.h"

#include <string.h>

static const char TALKER_MODEL[] = "speech", VOICE_MODEL[] = "voice",
                  SIX_STEM_MODEL[] = "htdemucs_6s";

static const stemd_method_info methods[SD_METHOD_COUNT] = {
    [SD_AUTO] = {.name = "auto",
                 .summary = "Listens to the recording and picks the method that suits it."},
    [SD_IDLMA] = {.name = "idlma",
                  .summary = "Demixing of microphones, steered by a network. Suits talkers, "
                             "instruments and singers in a room."},
    [SD_DUONG] = {.name = "duong",
                  .summary = "A network and a multichannel Wiener filter. Suits more instruments "
                             "than microphones."},
    [SD_WIENER] = {.name = "wiener",
                   .summary = "A network's masks, helped by stereo panning. Suits studio songs and "
                              "a voice in noise, and works on mono."},
    [SD_AUXIVA] =
        {.name = "auxiva",
         .summary = "Blind demixing of microphones by independent vector analysis. The quickest."},
    [SD_ILRMA] = {.name = "ilrma",
                  .summary = "Blind demixing of microphones with low-rank spectra. Suits talkers "
                             "and microphone bleed."},
    [SD_MNMF] = {.name = "mnmf",
                 .summary = "Blind separation with full-rank covariances. Allows more sources than "
                            "microphones; slow."},
    [SD_FASTMNMF] = {.name = "fastmnmf",
                     .summary = "Blind separation with jointly diagonal covariances. Allows more "
                                "sources than microphones."},
    [SD_IMM] = {.name = "imm",
                .summary = "A lead of any instrument, its accompaniment and its melody, by a "
                           "source/filter model."},
    [SD_CACGMM] = {.name = "cacgmm",
                   .summary =
                       "Blind clustering by direction. Suits more talkers than microphones."},
    [SD_NETWORK] = {.name = "network",
                    .summary = "A network's own estimates. With Demucs, suits studio songs."},
};

const stemd_method_info *stemd_method_describe(size_t index)
{
    return index < SD_METHOD_COUNT ? &methods[index] : nullptr;
}

sd_method sd_method_asked(const stemd_options *options)
{
    sd_method method = 0;
    while (method < SD_METHOD_COUNT &&
           strcmp(methods[method].name, stemd_options_text(options, STEMD_OPT_METHOD)) != 0)
        method++;
    return method;
}

bool sd_method_takes(sd_method method, stemd_option option)
{
    const char *takers = stemd_option_describe(option)->methods;
    return !takers || sd_list_find(takers, methods[method].name) >= 0;
}

static stemd_status parse_bypass(const stemd_options *options, unsigned *tracks, stemd_error *error)
{
    sd_numbers list;
    SD_TRY(sd_option_numbers(options, STEMD_OPT_BYPASS, STEMD_MAX_CHANNELS, &list, error));
    for (int i = 0; i < list.count; i++)
        *tracks |= 1U << list.items[i];
    return STEMD_OK;
}

static stemd_status check_values(const stemd_options *options, const stemd_runtime *runtime,
                                 stemd_error *error)
{
    const stemd_option_value *values = options->values;
    const char *name = stemd_options_text(options, STEMD_OPT_METHOD);
    sd_method method = sd_method_asked(options);
    if (method == SD_METHOD_COUNT)
        return stemd_fail(error, STEMD_ERR_OPTION, "unknown method '%s'", name);
    for (stemd_option option = 0; option < STEMD_OPTION_COUNT; option++) {
        const stemd_option_info *info = stemd_option_describe(option);
        if (values[option].set && !sd_method_takes(method, option))
            return stemd_fail(error, STEMD_ERR_OPTION, "method %s does not take %s; these do: %s",
                              name, info->name, info->methods);
    }
    SD_TRY(parse_bypass(options, &(unsigned){}, error));
    if (values[STEMD_OPT_STEMS].set && values[STEMD_OPT_SOURCES].set)
        return stemd_fail(error, STEMD_ERR_OPTION,
                          "give stems for named sources or sources for unnamed ones, not both");
    double window = values[STEMD_OPT_WINDOW_MS].number, hop = values[STEMD_OPT_HOP_MS].number;
    if (window && hop && (hop > window * 0.500001 || hop < window / 16.000001))
        return stemd_fail(error, STEMD_ERR_OPTION,
                          "with window_ms=%g, hop_ms must be from %g to %g", window, window / 16,
                          window / 2);
    if (method == SD_IMM)
        return sd_check_imm_options(options, error);
    if (runtime->melody)
        return stemd_fail(error, STEMD_ERR_OPTION, "a melody steers only method=imm, not %s", name);
    return STEMD_OK;
}

/* The installed Demucs model that a job with no `model` may use on a song. False if none. */
static bool find_demucs(const stemd_options *options, const stemd_runtime *runtime,
                        char name[STEMD_NAME_SIZE])
{
    const char *stems = stemd_options_text(options, STEMD_OPT_STEMS);
    sd_method method = sd_method_asked(options);
    if (runtime->commercial_only || options->values[STEMD_OPT_MODEL].set ||
        sd_names_speech(stems) || (method != SD_AUTO && method != SD_NETWORK))
        return false;
    for (const char *list = STEMD_DEMUCS_MODELS; sd_list_next(&list, name, STEMD_NAME_SIZE);)
        if (sd_model_is_installed(name, runtime))
            return true;
    return false;
}

/* `room` may hold the answer. */
static const char *model_name(const stemd_options *options, const stemd_runtime *runtime,
                              char room[STEMD_NAME_SIZE])
{
    const char *stems = stemd_options_text(options, STEMD_OPT_STEMS);
    if (options->values[STEMD_OPT_MODEL].set)
        return stemd_options_text(options, STEMD_OPT_MODEL);
    if (sd_names_speech(stems))
        return VOICE_MODEL;
    if (runtime->commercial_only)
        return "music-open";
    if (sd_names_any(stems, "guitar,piano,no_guitar,no_piano") &&
        !sd_model_is_installed("music", runtime))
        return SIX_STEM_MODEL;
    return sd_method_asked(options) == SD_NETWORK && find_demucs(options, runtime, room) ? room
                                                                                         : "music";
}

static stemd_status load_model(sd_request *request, stemd_error *error)
{
    const char *stems = stemd_options_text(request->options, STEMD_OPT_STEMS);
    sd_method method = sd_method_asked(request->options);
    char room[STEMD_NAME_SIZE];
    sd_stem_list list;
    if (!sd_method_takes(method, STEMD_OPT_MODEL))
        return STEMD_OK;
    SD_TRY(sd_model_find(model_name(request->options, request->runtime, room), request->runtime,
                         &request->model, error));
    if (request->model->architecture == SD_HTDEMUCS && method == SD_WIENER)
        return stemd_fail(error, STEMD_ERR_OPTION,
                          "model %s gives waveforms, not the masks that wiener needs; use "
                          "method=network",
                          request->model->info.name);
    if (request->model->architecture == SD_POSTFILTER)
        return stemd_fail(
            error, STEMD_ERR_OPTION,
            "model %s is a post-filter, which jobs use unasked; it has no stems of its own",
            request->model->info.name);
    return stems ? sd_stem_list_parse(request->model, stems, &list, error) : STEMD_OK;
}

stemd_status stemd_options_check(const stemd_options *options, const stemd_runtime *runtime,
                                 stemd_error *error)
{
    SD_TRY(check_values(options, runtime, error));
    if (!options->values[STEMD_OPT_MODEL].set && !options->values[STEMD_OPT_STEMS].set)
        return STEMD_OK;
    sd_request request = {.options = options, .runtime = runtime};
    stemd_status status = load_model(&request, error);
    sd_request_free(&request);
    return status;
}

size_t stemd_model_memory(const stemd_options *options, const stemd_runtime *runtime)
{
    char asked[STEMD_NAME_SIZE], for_songs[STEMD_NAME_SIZE];
    const char *names[] = {model_name(options, runtime, asked),
                           find_demucs(options, runtime, for_songs) ? for_songs : nullptr};
    size_t most = 0;
    for (size_t i = 0; i < SD_COUNT(names) && names[i]; i++) {
        sd_model *model = nullptr;
        if (sd_model_find(names[i], runtime, &model, &(stemd_error){}) == STEMD_OK)
            most = SD_MAX(most, sd_model_bytes(model));
        sd_model_destroy(model);
    }
    return most;
}

stemd_status sd_request_open(sd_request *request, const stemd_options *options,
                             const stemd_runtime *runtime, bool separate_files, stemd_error *error)
{
    *request = (sd_request){.options = options, .runtime = runtime};
    SD_TRY(check_values(options, runtime, error));
    SD_TRY(load_model(request, error));
    const stemd_option_value *asked = options->values;
    sd_method method = sd_method_asked(options);
    bool named = asked[STEMD_OPT_STEMS].set, default_model = !asked[STEMD_OPT_MODEL].set;
    const char *output = stemd_options_text(options, STEMD_OPT_OUTPUT);
    bool tracks =
        output && strcmp(output, "mono") != 0 ? strcmp(output, "tracks") == 0 : separate_files;
    bool best = !sd_option_is(options, STEMD_OPT_PRESET, "paper");
    bool learns_room = sd_learns_room(method);
    SD_TRY(parse_bypass(options, &request->bypassed, error));
    request->wants_tracks = tracks && !named && learns_room && best;
    request->plain_tracks = (separate_files || request->wants_tracks) && !named && default_model;

    /* Always the shipped one: a user's model of that name may have other classes. */
    SD_TRY(sd_model_find(VOICE_MODEL, &(stemd_runtime){}, &request->voice_model, error));
    sd_classifier *classifier = &request->classifier;
    *classifier =
        (sd_classifier){.listener = sd_listener_of(request->voice_model),
                        .finds_interludes = best && learns_room && !named && !request->plain_tracks,
                        .counts_talkers = !named,
                        .each_channel = tracks && named && request->model};
    /* Masks give any class that is asked for, whatever is there; a demixer's outputs are few, and
     * unnamed stems need a warning if the model cannot tell them apart. */
    bool unnamed = asked[STEMD_OPT_SOURCES].set || (tracks && !named);
    if (method == SD_AUTO ? !request->plain_tracks
                          : method == SD_IDLMA || unnamed || classifier->each_channel)
        classifier->model = request->model;
    classifier->skips_speech = method == SD_AUTO && default_model && !named;
    classifier->skips_mixes = method == SD_AUTO && !unnamed && !tracks;
    /* The scene's shares are of the first model's classes, so it may not be swapped where they
     * count. */
    char name[STEMD_NAME_SIZE];
    if (classifier->skips_mixes && request->model->info.shipped &&
        find_demucs(options, runtime, name))
        sd_model_find(name, runtime, &request->song_model, &request->song_failure);
    return classifier->skips_speech
               ? sd_model_find(TALKER_MODEL, runtime, &request->talker_model, error)
               : STEMD_OK;
}

void sd_request_free(sd_request *request)
{
    sd_model_destroy(request->model);
    sd_model_destroy(request->talker_model);
    sd_model_destroy(request->voice_model);
    sd_model_destroy(request->song_model);
}
