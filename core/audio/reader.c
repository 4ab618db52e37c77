/* stemd_reader for files: one with all the channels, or one for each microphone. */
#include "core/audio/input.h"

#include <stdlib.h>

typedef struct {
    sd_input input;
    size_t used; /* frames of the input's current chunk */
    float weights[STEMD_MAX_CHANNELS];
} track;

typedef struct {
    track tracks[STEMD_MAX_CHANNELS];
    stemd_reader files[STEMD_MAX_CHANNELS];
    size_t count;
    stemd_warnings warnings; /* kept here, because some arise before the first read */
} file_reader;

static inline void deinterleave(const float *samples, int count, size_t frames,
                                float *const *channels, size_t offset)
{
    for (int c = 0; c < count; c++) {
        float *channel = channels[c] + offset;
        for (size_t t = 0; t < frames; t++)
            channel[t] = samples[t * count + c];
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
            deinterleave(samples, 2, length, channels, *got);
        else
            deinterleave(samples, count, length, channels, *got);
        *got += length;
        source->used += length;
        if (source->used == input->frames) {
            source->used = 0;
            SD_TRY(sd_input_next(input, error));
        }
    }
    return STEMD_OK;
}

static void pass_on(const stemd_warnings *kept, stemd_warnings *warnings)
{
    for (int i = 0; warnings && i < kept->count; i++)
        sd_warn(warnings, kept->items[i].code, "%s", kept->items[i].message);
}

static stemd_status read_file(void *state, float *const *channels, size_t frames, size_t *got,
                              stemd_warnings *warnings, stemd_error *error)
{
    track *source = state;
    SD_TRY(read_track(source, true, channels, frames, got, error));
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
    size_t lengths[STEMD_MAX_CHANNELS] = {0};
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
        sd_warn(&reader->warnings, "unequal_lengths",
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
    for (size_t i = 0; i < reader->count; i++)
        sd_input_close(&reader->tracks[i].input);
    free(reader);
}

static stemd_status open_files(file_reader *reader, const stemd_input *inputs,
                               const stemd_limits *limits, stemd_error *error)
{
    for (size_t i = 0; i < reader->count; i++) {
        sd_input *input = &reader->tracks[i].input;
        SD_TRY(sd_input_open(input, &inputs[i], limits, &reader->warnings, error));
        reader->files[i] = (stemd_reader){.rate = input->decoder.rate,
                                          .channels = 1,
                                          .expected_frames = input->decoder.expected_frames,
                                          .state = &reader->tracks[i],
                                          .read = read_file,
                                          .rewind = rewind_file};
    }
    for (size_t i = 0; reader->count > 1 && i < reader->count; i++)
        SD_TRY(sd_downmix_weights(&reader->tracks[i].input, reader->tracks[i].weights, error));
    return STEMD_OK;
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
    *reader = (stemd_reader){0};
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
    stemd_status status = open_files(files, inputs, &all, error);
    if (status != STEMD_OK) {
        close_files(files);
        return status;
    }

    const sd_decoder *first = &files->tracks[0].input.decoder;
    *reader = (stemd_reader){
        .rate = first->rate,
        .channels = count > 1 ? (int)count : first->channels,
        .one_file_per_channel = count > 1,
        .channel_mask = count > 1 ? 0 : first->channel_mask,
        .state = files,
        .read = read_files,
        .close = close_files,
        .rewind = rewind_files,
        .files = count > 1 ? files->files : NULL,
    };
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
    *reader = (stemd_reader){0};
}
