/* Every option, declared once. The CLI, the HTTP API and the web form are all built from this. */
#include "core/base/base.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define BLIND "auxiva,ilrma,mnmf,fastmnmf"
#define NETWORK "idlma,duong,wiener,network"
#define WITH_STFT "auto,idlma,duong,imm,cacgmm," BLIND

static const stemd_option_info table[STEMD_OPTION_COUNT] = {
    [STEMD_OPT_METHOD] = {.name = "method",
                          .type = STEMD_TYPE_CHOICE,
                          .choices = "auto," NETWORK "," BLIND ",imm,cacgmm",
                          .default_text = "auto",
                          .help = "How to separate. auto decides from the recording."},
    [STEMD_OPT_STEMS] =
        {.name = "stems",
         .type = STEMD_TYPE_TEXT,
         .methods = "auto,imm," NETWORK,
         .help =
             "Named sources, comma-separated: vocals, bass, drums, other, accompaniment (or "
             "instrumental); speech, background; or another model's, such as guitar and piano."},
    [STEMD_OPT_SOURCES] = {.name = "sources",
                           .type = STEMD_TYPE_INTEGER,
                           .min = 1,
                           .max = STEMD_MAX_SOURCES,
                           .help = "How many unnamed sources, such as talkers, to find. By "
                                   "default, as many talkers as are heard."},
    [STEMD_OPT_PRESET] = {.name = "preset",
                          .type = STEMD_TYPE_CHOICE,
                          .choices = "best,paper",
                          .default_text = "best",
                          .help = "best: whatever measures best. paper: the published algorithm "
                                  "alone, from its published start."},
    [STEMD_OPT_OUTPUT] = {.name = "output",
                          .type = STEMD_TYPE_CHOICE,
                          .choices = "images,tracks,mono",
                          .help = "images: each stem has all the input's channels (default for one "
                                  "file). tracks: stem k at microphone k (default for several). "
                                  "mono: each stem at its best microphone."},
    [STEMD_OPT_FORMAT] = {.name = "format",
                          .type = STEMD_TYPE_CHOICE,
                          .choices = "wav,wav16,wav24,flac,mp3,opus",
                          .default_text = "wav",
                          .help = "The stems' file format. wav is 32-bit float."},
    [STEMD_OPT_MODEL] = {.name = "model",
                         .type = STEMD_TYPE_TEXT,
                         .methods = "auto," NETWORK,
                         .help = "The network to use, by name."},
    [STEMD_OPT_ITERATIONS] = {.name = "iterations",
                              .type = STEMD_TYPE_INTEGER,
                              .min = 1,
                              .max = 10000,
                              .methods = WITH_STFT,
                              .help = "Iterations of the main loop, for each block."},
    [STEMD_OPT_REFRESH_EVERY] = {.name = "refresh_every",
                                 .type = STEMD_TYPE_INTEGER,
                                 .min = 1,
                                 .max = 10000,
                                 .methods = "auto,idlma,duong",
                                 .help = "Iterations between two passes of the network."},
    [STEMD_OPT_BETA] = {.name = "beta",
                        .type = STEMD_TYPE_NUMBER,
                        .above_min = true,
                        .min = 0,
                        .max = 2,
                        .methods = "auto,idlma,ilrma",
                        .help = "Shape of the generalised Gaussian source model; 2 is Gaussian."},
    [STEMD_OPT_DOMAIN] = {.name = "domain",
                          .type = STEMD_TYPE_NUMBER,
                          .min = 0.5,
                          .max = 4,
                          .methods = "ilrma",
                          .help = "The power p of the scale that NMF models: 1 for amplitude, 2 "
                                  "for power."},
    [STEMD_OPT_BASES] = {.name = "bases",
                         .type = STEMD_TYPE_INTEGER,
                         .min = 1,
                         .max = 128,
                         .methods = "ilrma,mnmf,fastmnmf,imm",
                         .help = "NMF bases for each source (for imm, the accompaniment)."},
    [STEMD_OPT_FLOOR] = {.name = "floor",
                         .type = STEMD_TYPE_NUMBER,
                         .min = 0,
                         .max = 10,
                         .methods = "auto,idlma,duong",
                         .help = "The least variance that the network may give, as a share of the "
                                 "mean variance."},
    [STEMD_OPT_WINDOW] = {.name = "window",
                          .type = STEMD_TYPE_CHOICE,
                          .choices = "hann,hamming,sine",
                          .methods = WITH_STFT,
                          .help = "The STFT window's shape."},
    [STEMD_OPT_WINDOW_MS] = {.name = "window_ms",
                             .type = STEMD_TYPE_NUMBER,
                             .min = 4,
                             .max = 8192,
                             .methods = WITH_STFT,
                             .help = "The STFT window's length, in milliseconds."},
    [STEMD_OPT_HOP_MS] = {.name = "hop_ms",
                          .type = STEMD_TYPE_NUMBER,
                          .min = 0.25,
                          .max = 4096,
                          .methods = WITH_STFT,
                          .help = "The STFT hop, in milliseconds: from a sixteenth to a half of "
                                  "the window."},
    [STEMD_OPT_REFERENCE] = {.name = "reference",
                             .type = STEMD_TYPE_INTEGER,
                             .min = 1,
                             .max = STEMD_MAX_MICROPHONES,
                             .methods = "auto,idlma,duong",
                             .help = "The microphone, counted from 1, at which the network hears "
                                     "the mixture, and with preset=paper each estimate."},
    [STEMD_OPT_SEED] = {.name = "seed",
                        .type = STEMD_TYPE_INTEGER,
                        .min = 0,
                        .max = 2147483647,
                        .default_text = "0",
                        .help = "Seeds the random start."},
    [STEMD_OPT_STEREO] = {.name = "stereo",
                          .type = STEMD_TYPE_BOOLEAN,
                          .default_text = "true",
                          .methods = "imm",
                          .help = "Model each source's panning."},
    [STEMD_OPT_SMOOTH_FILTERS] = {.name = "smooth_filters",
                                  .type = STEMD_TYPE_BOOLEAN,
                                  .default_text = "true",
                                  .methods = "imm",
                                  .help = "Keep the lead's filters smooth."},
    [STEMD_OPT_UNVOICED] = {.name = "unvoiced",
                            .type = STEMD_TYPE_BOOLEAN,
                            .default_text = "true",
                            .methods = "imm",
                            .help = "Add the lead's unvoiced part (VU-IMM rather than V-IMM)."},
    [STEMD_OPT_MIN_F0] = {.name = "min_f0",
                          .type = STEMD_TYPE_NUMBER,
                          .min = 25,
                          .max = 2000,
                          .methods = "imm",
                          .help = "The lead's lowest pitch, in Hz."},
    [STEMD_OPT_MAX_F0] = {.name = "max_f0",
                          .type = STEMD_TYPE_NUMBER,
                          .min = 50,
                          .max = 3500,
                          .methods = "imm",
                          .help = "The lead's highest pitch, in Hz."},
    [STEMD_OPT_ALIGN] = {.name = "align",
                         .type = STEMD_TYPE_CHOICE,
                         .choices = "auto,none",
                         .default_text = "auto",
                         .help = "auto: find separate files' offsets, drift and dropped samples. "
                                 "none: they are known to be in step."},
    [STEMD_OPT_CHANNELS] =
        {.name = "channels",
         .type = STEMD_TYPE_TEXT,
         .help = "Which of one file's channels to use, counted from 1, such as 1,2,5-8."},
    [STEMD_OPT_AUDIO_TRACK] =
        {.name = "audio_track",
         .type = STEMD_TYPE_TEXT,
         .help = "Which sound track of a file to use, counted from 1; or all, for one microphone "
                 "each. By default, the one that a player would."},
    [STEMD_OPT_NAMING] = {.name = "naming",
                          .type = STEMD_TYPE_CHOICE,
                          .choices = "stem,input",
                          .default_text = "stem",
                          .help = "What to call the files. stem: source1.wav. input: after the "
                                  "file that each comes from."},
    [STEMD_OPT_BYPASS] = {.name = "bypass",
                          .type = STEMD_TYPE_TEXT,
                          .methods = "auto,idlma,duong,cacgmm," BLIND,
                          .help =
                              "Tracks to hand back untouched, comma-separated and counted from 1."},
};

const stemd_option_info *stemd_option_describe(stemd_option option)
{
    return &table[option];
}

const char *stemd_options_text(const stemd_options *options, stemd_option option)
{
    return options->values[option].set ? options->values[option].text : table[option].default_text;
}

bool sd_option_is(const stemd_options *options, stemd_option option, const char *value)
{
    const char *text = stemd_options_text(options, option);
    return text && strcmp(text, value) == 0;
}

/* Levenshtein distance, over the first STEMD_NAME_SIZE letters. */
static size_t edit_distance(const char *a, const char *b)
{
    size_t row[STEMD_NAME_SIZE + 1], length = strnlen(b, STEMD_NAME_SIZE);
    for (size_t j = 0; j <= length; j++)
        row[j] = j;
    for (size_t i = 0; i < STEMD_NAME_SIZE && a[i]; i++) {
        size_t diagonal = row[0]++;
        for (size_t j = 1; j <= length; j++) {
            size_t replaced = diagonal + (a[i] != b[j - 1]);
            diagonal = row[j];
            row[j] = SD_MIN(replaced, SD_MIN(row[j], row[j - 1]) + 1);
        }
    }
    return row[length];
}

static stemd_status find_option(const char *name, stemd_option *option, stemd_error *error)
{
    char key[STEMD_NAME_SIZE];
    snprintf(key, sizeof key, "%s", name);
    for (char *dash = key; (dash = strchr(dash, '-'));)
        *dash = '_';
    size_t nearest = SIZE_MAX;
    for (stemd_option candidate = 0; candidate < STEMD_OPTION_COUNT; candidate++) {
        size_t distance = edit_distance(key, table[candidate].name);
        if (distance < nearest) {
            nearest = distance;
            *option = candidate;
        }
    }
    if (nearest == 0)
        return STEMD_OK;
    if (nearest <= SD_MAX(2, strlen(table[*option].name) * 2 / 3))
        return stemd_fail(error, STEMD_ERR_OPTION, "unknown option '%.64s'; did you mean '%s'?",
                          name, table[*option].name);
    return stemd_fail(error, STEMD_ERR_OPTION, "unknown option '%.64s'", name);
}

static stemd_status parse_choice(const stemd_option_info *info, stemd_option_value *value,
                                 stemd_error *error)
{
    char choice[STEMD_NAME_SIZE], hint[2 * STEMD_NAME_SIZE] = "";
    size_t nearest = 3;
    for (const char *list = info->choices; sd_list_next(&list, choice, sizeof choice);) {
        if (strcasecmp(choice, value->text) == 0) {
            snprintf(value->text, sizeof value->text, "%s", choice);
            return STEMD_OK;
        }
        size_t distance = edit_distance(value->text, choice);
        if (distance < nearest) {
            nearest = distance;
            snprintf(hint, sizeof hint, "; did you mean '%s'?", choice);
        }
    }
    return stemd_fail(error, STEMD_ERR_OPTION, "%s must be one of %s, not '%.64s'%s", info->name,
                      info->choices, value->text, hint);
}

static stemd_status parse_boolean(const stemd_option_info *info, stemd_option_value *value,
                                  stemd_error *error)
{
    static const char *const words[] = {"false", "true", "0", "1", "no", "yes", "off", "on"};
    for (size_t i = 0; i < SD_COUNT(words); i++)
        if (strcasecmp(words[i], value->text) == 0) {
            value->number = (double)(i % 2);
            snprintf(value->text, sizeof value->text, "%s", words[i % 2]);
            return STEMD_OK;
        }
    return stemd_fail(error, STEMD_ERR_OPTION, "%s must be true or false, not '%.64s'", info->name,
                      value->text);
}

static stemd_status parse_number(const stemd_option_info *info, stemd_option_value *value,
                                 stemd_error *error)
{
    char *end;
    double number = value->number = strtod(value->text, &end);
    bool whole = info->type == STEMD_TYPE_INTEGER;
    if (!*end && number <= info->max &&
        (info->above_min ? number > info->min : number >= info->min) &&
        (!whole || number == floor(number)))
        return STEMD_OK;
    return stemd_fail(error, STEMD_ERR_OPTION, "%s must be a %s %s %.10g %s %.10g, not '%.64s'%s",
                      info->name, whole ? "whole number" : "number",
                      info->above_min ? "above" : "from", info->min,
                      info->above_min ? "and at most" : "to", info->max, value->text,
                      *end == ',' && !whole ? " (write decimals with a point)" : "");
}

stemd_status stemd_options_set(stemd_options *options, const char *name, const char *value,
                               stemd_error *error)
{
    static const char blanks[] = " \t\r\n";
    stemd_option option = STEMD_OPT_METHOD;
    SD_TRY(find_option(name, &option, error));
    const stemd_option_info *info = &table[option];

    value += strspn(value, blanks);
    size_t length = strlen(value);
    while (length && strchr(blanks, value[length - 1]))
        length--;
    stemd_option_value parsed = {.set = length > 0};
    if (length >= sizeof parsed.text)
        return stemd_fail(error, STEMD_ERR_OPTION, "the value of %s is too long", info->name);
    memcpy(parsed.text, value, length);

    if (parsed.set && info->type == STEMD_TYPE_CHOICE)
        SD_TRY(parse_choice(info, &parsed, error));
    else if (parsed.set && info->type == STEMD_TYPE_BOOLEAN)
        SD_TRY(parse_boolean(info, &parsed, error));
    else if (parsed.set && info->type != STEMD_TYPE_TEXT)
        SD_TRY(parse_number(info, &parsed, error));
    options->values[option] = parsed;
    return STEMD_OK;
}
