/* stemd_reader for files: one with all the channels, or one for each microphone. */
#include "core/audio/input.h"

#include <stdlib.h>
#include <strings.h>

typedef struct {
    sd_input input;
    size_t used; /* frames of the input's current chunk */
    float weights[STEMD_MAX_CHANNELS];
    sd_numbers chosen; /* the channels to give, where they are not mixed to a microphone */
} track;

typedef struct {
    track tracks[STEMD_MAX_CHANNELS];
    stemd_reader files[STEMD_MAX_CHANNELS];
    size_t count;
    stemd_tags own_tags[1 + STEMD_MAX_CHANNELS];
    const stemd_tags *tags[1 + STEMD_MAX_CHANNELS];
    stemd_warnings warnings; /* kept here, because some arise before the first read */
} file_reader;

static inline void deinterleave(const float *samples, int count, size_t frames,
                                const sd_numbers *chosen, float *const *channels, size_t offset)
{
    for (int c = 0; c < chosen->count; c++) {
        const float *own = samples + chosen->items[c];
        float *channel = channels[c] + offset;
        for (size_t t = 0; t < frames; t++)
            channel[t] = own[t * count];
    }
}

static void downmix(const float *samples, int count, size_t frames, const float *weights,
                    float *mixed)
{
    for (size_t t = 0; t < frames; t++) {
        float sum = 0;
        for (int c = 0; c < count; c++)
            sum += weights[c] * samples[t * count + c];
        mixed[t] = sum;
    }
}

static stemd_status read_track(track *source, bool as_microphone, float *const *channels,
                               size_t frames, size_t *got, stemd_error *error)
{
    sd_input *input = &source->input;
    int count = input->decoder.channels;
    for (*got = 0; *got < frames && input->frames;) {
        size_t length = SD_MIN(frames - *got, input->frames - source->used);
        const float *samples = input->samples + source->used * count;
        if (as_microphone)
            downmix(samples, count, length, source->weights, channels[0] + *got);
        else if (count == 2) /* a constant count vectorises */
            deinterleave(samples, 2, length, &source->chosen, channels, *got);
        else
            deinterleave(samples, count, length, &source->chosen, channels, *got);
        *got += length;
        source->used += length;
        if (source->used == input->frames) {
            source->used = 0;
            SD_TRY(sd_input_next(input, error));
        }
    }
    return STEMD_OK;
}

/* What is kept grows as other files are found to have the same fault. */
static void pass_on(const stemd_warnings *kept, stemd_warnings *warnings)
{
    for (const stemd_warning *item = kept->items; warnings && item < kept->items + kept->count;
         item++) {
        sd_warn(warnings, item->code, "%s", item->message);
        for (int i = 0; i < warnings->count; i++)
            if (strcmp(warnings->items[i].code, item->code) == 0)
                warnings->items[i] = *item;
    }
}

static stemd_status read_file(void *state, float *const *channels, size_t frames, size_t *got,
                              stemd_warnings *warnings, stemd_error *error)
{
    track *source = state;
    SD_TRY(read_track(source, source->input.decoder.channels != 2, channels, frames, got, error));
    pass_on(source->input.warnings, warnings);
    return STEMD_OK;
}

static stemd_status rewind_file(void *state, stemd_error *error)
{
    track *source = state;
    source->used = 0;
    return sd_input_rewind(&source->input, error);
}

static stemd_status read_files(void *state, float *const *channels, size_t frames, size_t *got,
                               stemd_warnings *warnings, stemd_error *error)
{
    file_reader *reader = state;
    size_t lengths[STEMD_MAX_CHANNELS] = {};
    *got = 0;
    for (size_t i = 0; i < reader->count; i++) {
        const sd_input *first = &reader->tracks[0].input, *input = &reader->tracks[i].input;
        if (input->decoder.rate != first->decoder.rate)
            return stemd_fail(
                error, STEMD_ERR_INPUT,
                "the files have different sample rates: %s has %d Hz and %s has %d Hz", first->name,
                first->decoder.rate, input->name, input->decoder.rate);
        SD_TRY(read_track(&reader->tracks[i], reader->count > 1, channels + i, frames, &lengths[i],
                          error));
        *got = SD_MAX(*got, lengths[i]);
    }
    for (size_t i = 0; i < reader->count; i++) {
        if (lengths[i] == *got)
            continue;
        const sd_input *input = &reader->tracks[i].input;
        memset(channels[i] + lengths[i], 0, (*got - lengths[i]) * sizeof(float));
        sd_warn_more(&reader->warnings, "unequal_lengths",
                     "%s ends after %.2f s, before the longest file, and was padded with silence",
                     input->name, (double)input->decoder.position / input->decoder.rate);
    }
    pass_on(&reader->warnings, warnings);
    return STEMD_OK;
}

static stemd_status rewind_files(void *state, stemd_error *error)
{
    file_reader *reader = state;
    for (size_t i = 0; i < reader->count; i++)
        SD_TRY(rewind_file(&reader->tracks[i], error));
    return STEMD_OK;
}

static void close_files(void *state)
{
    file_reader *reader = state;
    for (size_t i = 0; i < SD_COUNT(reader->tracks); i++)
        sd_input_close(&reader->tracks[i].input);
    free(reader);
}

/* What the options `audio_track` and `channels` ask for. */
typedef struct {
    int track; /* from 1; 0 for the default */
    bool all_tracks;
    sd_numbers channels;
} selection;

static stemd_status read_selection(const stemd_options *options, size_t files, selection *asked,
                                   stemd_error *error)
{
    const char *text = stemd_options_text(options, STEMD_OPT_AUDIO_TRACK);
    sd_numbers tracks = {};
    asked->all_tracks = text && strcasecmp(text, "all") == 0;
    if (text && !asked->all_tracks &&
        (sd_option_numbers(options, STEMD_OPT_AUDIO_TRACK, SD_MAX_FILE_CHANNELS, &tracks, error) ||
         tracks.count != 1))
        return stemd_fail(error, STEMD_ERR_OPTION, "audio_track must be one number from 1, or all");
    asked->track = asked->all_tracks ? 1 : tracks.count ? tracks.items[0] + 1 : 0;
    SD_TRY(sd_option_numbers(options, STEMD_OPT_CHANNELS, SD_MAX_FILE_CHANNELS, &asked->channels,
                             error));
    if (files + asked->all_tracks + (asked->channels.count > 0) > 2 &&
        (asked->all_tracks || asked->channels.count))
        return stemd_fail(error, STEMD_ERR_OPTION,
                          "channels and audio_track=all each choose the microphones in one file, "
                          "so give one file and one of them");
    return STEMD_OK;
}

static stemd_status choose_channels(track *source, const sd_numbers *asked, int most,
                                    stemd_error *error)
{
    const sd_input *input = &source->input;
    source->chosen = *asked;
    for (int c = 0; !asked->count && c < input->decoder.channels; c++)
        source->chosen.items[source->chosen.count++] = c;
    if (asked->count > most)
        return stemd_fail(error, STEMD_ERR_LIMIT, "channels lists %d; the limit is %d",
                          asked->count, most);
    for (int c = 0; c < asked->count; c++)
        if (asked->items[c] >= input->decoder.channels)
            return stemd_fail(error, STEMD_ERR_INPUT, "channels lists %d, but %s has only %d",
                              asked->items[c] + 1, input->name, input->decoder.channels);
    return STEMD_OK;
}

static stemd_status open_files(file_reader *reader, const stemd_input *inputs,
                               const selection *asked, const stemd_limits *limits,
                               stemd_error *error)
{
    stemd_limits of_file = *limits;
    if (asked->channels.count)
        of_file.max_channels = SD_MAX_FILE_CHANNELS;
    for (size_t i = 0; i < reader->count; i++) {
        sd_input *input = &reader->tracks[i].input;
        size_t later = asked->all_tracks ? i : 0;
        SD_TRY(sd_input_open(input, &inputs[i - later], asked->track + (int)later, &of_file,
                             &reader->warnings, error));
        if (asked->all_tracks && input->decoder.tracks > limits->max_channels)
            return stemd_fail(error, STEMD_ERR_LIMIT, "%s has %d sound tracks; the limit is %d",
                              input->name, input->decoder.tracks, limits->max_channels);
        if (asked->all_tracks)
            reader->count = SD_MAX(input->decoder.tracks, (int)i + 1);
        reader->files[i] = (stemd_reader){.rate = input->decoder.rate,
                                          .channels = input->decoder.channels == 2 ? 2 : 1,
                                          .weights = reader->tracks[i].weights,
                                          .tags = &reader->tags[1 + i],
                                          .expected_frames = input->decoder.expected_frames,
                                          .state = &reader->tracks[i],
                                          .read = read_file,
                                          .rewind = rewind_file,
                                          .name = asked->all_tracks ? nullptr : input->name};
    }
    if (reader->count == 1)
        return choose_channels(reader->tracks, &asked->channels, limits->max_channels, error);
    for (track *source = reader->tracks; source < reader->tracks + reader->count; source++) {
        source->chosen = (sd_numbers){.count = 2, .items = {0, 1}};
        SD_TRY(sd_downmix_weights(&source->input, source->weights, error));
    }
    return STEMD_OK;
}

/* Stems of all channels get the first file's tags, and a track its own file's; each with the names
 * of the channels that it has. */
static void share_out_tags(file_reader *reader, int channels)
{
    stemd_tags *all = reader->own_tags;
    *all = reader->tracks->input.decoder.tags;
    all->tracks = channels;
    reader->tags[0] = all;
    for (int c = 0; c < channels; c++) {
        bool lone = reader->count == 1;
        const stemd_tags *file = &reader->tracks[lone ? 0 : c].input.decoder.tags;
        const char *name = file->track_names[lone ? reader->tracks->chosen.items[c] : 0];
        stemd_tags *own = &reader->own_tags[1 + c];
        *own = *file;
        own->tracks = lone ? 1 : reader->files[c].channels;
        memcpy(own->track_names[0], name, sizeof own->track_names[0]);
        memcpy(all->track_names[c], name, sizeof all->track_names[c]);
        reader->tags[1 + c] = own;
    }
}

static stemd_limits with_defaults(const stemd_limits *limits)
{
    stemd_limits all = {.max_seconds = STEMD_DEFAULT_MAX_SECONDS,
                        .max_channels = STEMD_MAX_CHANNELS};
    if (limits && limits->max_seconds > 0)
        all.max_seconds = limits->max_seconds;
    if (limits && limits->max_channels > 0)
        all.max_channels = SD_MIN(limits->max_channels, STEMD_MAX_CHANNELS);
    return all;
}

stemd_status stemd_reader_open(const stemd_input *inputs, size_t count, const stemd_limits *limits,
                               stemd_reader *reader, stemd_error *error)
{
    static const stemd_options defaults;
    return stemd_reader_open_with(inputs, count, limits, &defaults, reader, error);
}

stemd_status stemd_reader_open_with(const stemd_input *inputs, size_t count,
                                    const stemd_limits *limits, const stemd_options *options,
                                    stemd_reader *reader, stemd_error *error)
{
    *reader = (stemd_reader){};
    selection asked = {};
    SD_TRY(read_selection(options, count, &asked, error));
    stemd_limits all = with_defaults(limits);
    if (count == 0)
        return stemd_fail(error, STEMD_ERR_INPUT, "no audio file was given");
    if (count > (size_t)all.max_channels)
        return stemd_fail(error, STEMD_ERR_LIMIT,
                          "%zu files were given, one for each microphone; the limit is %d", count,
                          all.max_channels);
    file_reader *files = calloc(1, sizeof *files);
    if (!files)
        return sd_out_of_memory(error);
    files->count = count;
    stemd_status status = open_files(files, inputs, &asked, &all, error);
    if (status != STEMD_OK) {
        close_files(files);
        return status;
    }

    count = files->count;
    const sd_decoder *first = &files->tracks[0].input.decoder;
    *reader = (stemd_reader){
        .rate = first->rate,
        .channels = count > 1 ? (int)count : files->tracks->chosen.count,
        .one_file_per_channel = count > 1,
        .channel_mask = count > 1 || asked.channels.count ? 0 : first->channel_mask,
        .state = files,
        .read = read_files,
        .close = close_files,
        .rewind = rewind_files,
        .files = count > 1 ? files->files : nullptr,
        .name = files->tracks->input.name,
        .tags = files->tags,
    };
    share_out_tags(files, reader->channels);
    for (size_t i = 0; i < count; i++)
        reader->rate = SD_MAX(reader->rate, files->files[i].rate);
    for (const stemd_reader *file = files->files; file < files->files + count; file++)
        reader->expected_frames =
            SD_MAX(reader->expected_frames,
                   (int64_t)((double)file->expected_frames * reader->rate / file->rate));
    return STEMD_OK;
}

void stemd_reader_close(stemd_reader *reader)
{
    if (reader->close)
        reader->close(reader->state);
    *reader = (stemd_reader){};
}
