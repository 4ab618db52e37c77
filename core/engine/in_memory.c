/* stemd_separate_samples: a reader and a writer for callers who hold their audio in memory. */
#include "core/base/base.h"

#include <math.h>

#include <string.h>

typedef struct {
    const stemd_samples *input;
    size_t position;
    stemd_stem_receiver *receive;
    void *context;
    const stemd_layout *layout;
} transfer;

static stemd_status read_samples(void *state, float *const *channels, size_t frames, size_t *got,
                                 stemd_warnings *, stemd_error *error)
{
    transfer *run = state;
    *got = SD_MIN(frames, run->input->frames - run->position);
    for (int c = 0; c < run->input->channels; c++) {
        memcpy(channels[c], run->input->rows[c] + run->position, *got * sizeof(float));
        for (size_t t = 0; t < *got; t++)
            if (!isfinite(channels[c][t]))
                return stemd_fail(error, STEMD_ERR_INPUT, "sample %zu of channel %d is not finite",
                                  run->position + t + 1, c + 1);
    }
    run->position += *got;
    return STEMD_OK;
}

static stemd_status rewind_samples(void *state, stemd_error *)
{
    ((transfer *)state)->position = 0;
    return STEMD_OK;
}

static stemd_status begin(void *state, stemd_layout *layout, stemd_error *)
{
    ((transfer *)state)->layout = layout;
    return STEMD_OK;
}

static stemd_status pass_on(void *state, int stem, const float *const *channels, size_t frames,
                            stemd_error *)
{
    const transfer *run = state;
    const stemd_stem *own = &run->layout->stems[stem];
    run->receive(
        run->context, own->name,
        &(stemd_samples){
            .rows = channels, .frames = frames, .channels = own->channels, .rate = own->rate});
    return STEMD_OK;
}

static stemd_status finish(void *, double *gain, stemd_warnings *, stemd_error *)
{
    *gain = 1;
    return STEMD_OK;
}

stemd_status stemd_separate_samples(const stemd_samples *input, const char *const *options,
                                    int threads, stemd_stem_receiver *receive, void *context,
                                    stemd_error *error)
{
    stemd_options parsed = {};
    for (; options && *options; options += 2)
        SD_TRY(stemd_options_set(&parsed, options[0], options[1], error));
    if (parsed.values[STEMD_OPT_CHANNELS].set || parsed.values[STEMD_OPT_AUDIO_TRACK].set)
        return stemd_fail(error, STEMD_ERR_OPTION, "channels and audio_track are for files");
    transfer run = {.input = input, .receive = receive, .context = context};
    stemd_reader reader = {.rate = input->rate,
                           .channels = input->channels,
                           .expected_frames = (int64_t)input->frames,
                           .state = &run,
                           .read = read_samples,
                           .rewind = rewind_samples};
    stemd_writer writer = {.state = &run, .begin = begin, .write = pass_on, .finish = finish};
    stemd_runtime runtime = {.threads = threads, .allow_model_path = true};
    stemd_result *result;
    SD_TRY(stemd_separate(&reader, &writer, &parsed, &runtime, &result, error));
    stemd_result_destroy(result);
    return STEMD_OK;
}
