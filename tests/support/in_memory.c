#include "tests/support/in_memory.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    sd_signal unread;
    size_t length;
    separated *run;
} exchange;

static stemd_status read_mix(void *state, float *const *channels, size_t frames, size_t *got,
                             stemd_warnings *, stemd_error *)
{
    exchange *self = state;
    *got = SD_MIN(frames, self->unread.length);
    for (int c = 0; c < self->unread.channels; c++)
        memcpy(channels[c], self->unread.channel[c], *got * sizeof(float));
    self->unread = sd_signal_part(&self->unread, *got, self->unread.length - *got);
    return STEMD_OK;
}

static stemd_status begin(void *state, stemd_layout *layout, stemd_error *error)
{
    exchange *self = state;
    for (int k = 0; k < layout->count; k++) {
        self->run->stems[k] =
            sd_signal_alloc(&self->run->arena, layout->stems[k].channels, self->length);
        self->run->stems[k].length = 0;
    }
    return self->run->arena.failed ? sd_out_of_memory(error) : STEMD_OK;
}

static stemd_status append(void *state, int stem, const float *const *channels, size_t frames,
                           stemd_error *error)
{
    exchange *self = state;
    sd_signal *signal = &self->run->stems[stem];
    if (signal->length + frames > self->length)
        return stemd_fail(error, STEMD_ERR_IO, "a stem is longer than the input");
    for (int c = 0; c < signal->channels; c++)
        memcpy(signal->channel[c] + signal->length, channels[c], frames * sizeof(float));
    signal->length += frames;
    return STEMD_OK;
}

static stemd_status finish(void *, double *gain, stemd_warnings *, stemd_error *)
{
    *gain = 1;
    return STEMD_OK;
}

static separated separate(const sd_signal *mix, int rate, bool files, const char *options,
                          const stemd_runtime *runtime)
{
    separated run = {};
    stemd_options parsed = {};
    char name[64], value[256];
    for (int used; !run.status && sscanf(options, " %63[^=]=%255s%n", name, value, &used) == 2;
         options += used)
        run.status = stemd_options_set(&parsed, name, value, &run.error);
    exchange both = {*mix, mix->length, &run};
    stemd_reader reader = {.rate = rate,
                           .channels = mix->channels,
                           .one_file_per_channel = files,
                           .expected_frames = (int64_t)mix->length,
                           .state = &both,
                           .read = read_mix};
    stemd_writer writer = {.state = &both, .begin = begin, .write = append, .finish = finish};
    if (!run.status)
        run.status = stemd_separate(&reader, &writer, &parsed, runtime, &run.result, &run.error);
    return run;
}

separated separate_in_memory(const sd_signal *mix, int rate, const char *options,
                             const stemd_runtime *runtime)
{
    return separate(mix, rate, false, options, runtime);
}

separated separate_files_in_memory(const sd_signal *mix, int rate, const char *options,
                                   const stemd_runtime *runtime)
{
    return separate(mix, rate, true, options, runtime);
}

void free_separated(separated *run)
{
    stemd_result_destroy(run->result);
    sd_arena_free(&run->arena);
}

sd_signal make_mixture(sd_random *random, int sources, int channels, size_t length,
                       sd_signal *images, sd_arena *arena)
{
    enum { BURST = 600, LONGEST_DELAY = 12 };
    sd_signal mix = sd_signal_alloc(arena, channels, length);
    float *dry = sd_arena_floats(arena, length + LONGEST_DELAY);
    for (int n = 0; n < sources; n++) {
        sd_signal image = sd_signal_alloc(arena, channels, length);
        if (arena->failed)
            abort();
        double level = 0;
        for (size_t t = 0; t < length + LONGEST_DELAY; t++) {
            level = t % BURST ? level : 0.2 * pow(sd_random_uniform(random, 0.1, 1), 4);
            dry[t] = (float)(level * sd_random_uniform(random, -1, 1));
        }
        for (int c = 0; c < channels; c++) {
            const float *delayed = dry + sd_random_below(random, LONGEST_DELAY);
            float gain = c == n ? 1 : (float)sd_random_uniform(random, 0.3, 0.7);
            for (size_t t = 0; t < length; t++)
                mix.channel[c][t] += image.channel[c][t] = gain * delayed[t];
        }
        if (images)
            images[n] = image;
    }
    return mix;
}

double signal_to_error_db(const sd_signal *truth, const sd_signal *estimate)
{
    double signal = 1e-40, error = 1e-60;
    for (int c = 0; c < truth->channels; c++)
        for (size_t t = 0; t < truth->length; t++) {
            double wanted = truth->channel[c][t], wrong = wanted - estimate->channel[c][t];
            signal += wanted * wanted;
            error += wrong * wrong;
        }
    return 10 * log10(signal / error);
}

int trials(int usual)
{
    const char *asked = getenv("TRIALS");
    return asked ? (int)strtol(asked, nullptr, 10) : usual;
}
