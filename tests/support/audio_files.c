#include "tests/support/audio_files.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MAX_FRAMES = 1 << 18, ODD_BLOCK = 5003 };

static char scratch[] = "/tmp/stemd-test-XXXXXX";
static sd_arena arena;

int enter_scratch_folder(void **)
{
    return mkdtemp(scratch) ? chdir(scratch) : -1;
}

int leave_scratch_folder(void **)
{
    sd_arena_free(&arena);
    run_shell("rm -r %s", scratch);
    return 0;
}

test_audio make_sweeps(int rate, int channels, size_t frames)
{
    test_audio audio = {.rate = rate, .channels = channels, .frames = frames};
    for (int c = 0; c < channels; c++) {
        audio.samples[c] = sd_arena_floats(&arena, frames);
        for (size_t t = 0; t < frames; t++) {
            double seconds = (double)t / rate, cycles = (200 + 70 * c + 100 * seconds) * seconds;
            audio.samples[c][t] = (float)(0.3 * sin(2 * M_PI * cycles) + 0.2 * sin(17 * cycles));
        }
    }
    return audio;
}

test_audio read_audio(const char *paths, const stemd_limits *limits)
{
    char names[STEMD_MAX_CHANNELS + 2][300];
    stemd_input inputs[STEMD_MAX_CHANNELS + 1];
    size_t count = 0;
    for (; sd_list_next(&paths, names[count], sizeof names[count]); count++)
        inputs[count] = (stemd_input){.path = names[count]};

    test_audio audio = {};
    stemd_reader reader;
    audio.status = stemd_reader_open(inputs, count, limits, &reader, &audio.error);
    audio.rate = reader.rate;
    audio.channels = reader.channels;
    audio.channel_mask = reader.channel_mask;
    for (int c = 0; c < audio.channels; c++)
        audio.samples[c] = sd_arena_floats(&arena, MAX_FRAMES);
    for (size_t got = ODD_BLOCK; audio.status == STEMD_OK && got == ODD_BLOCK;) {
        float *rest[STEMD_MAX_CHANNELS];
        assert_true(audio.frames + ODD_BLOCK <= MAX_FRAMES);
        for (int c = 0; c < audio.channels; c++)
            rest[c] = audio.samples[c] + audio.frames;
        audio.status =
            reader.read(reader.state, rest, ODD_BLOCK, &got, &audio.warnings, &audio.error);
        audio.frames += got;
    }
    stemd_reader_close(&reader);
    return audio;
}

double write_stems(const test_audio *stems, int count, const char *format, stemd_warnings *warnings)
{
    stemd_options options = {};
    stemd_layout layout = {stems->rate, stems->channel_mask, .count = count};
    for (int i = 0; i < count; i++) {
        snprintf(layout.stems[i].name, sizeof layout.stems[i].name, "s%d", i);
        layout.stems[i].channels = stems[i].channels;
    }
    stemd_error error = {};
    stemd_writer writer = {};
    stemd_warnings ignored = {};
    double gain = 0;
    bool failed = stemd_options_set(&options, "format", format, &error) ||
                  stemd_writer_open(".", &options, &writer, &error) ||
                  writer.begin(writer.state, &layout, &error);
    for (int i = 0; i < count && !failed; i++)
        failed = writer.write(writer.state, i, (const float *const *)stems[i].samples,
                              stems[i].frames, &error);
    if (failed || writer.finish(writer.state, &gain, warnings ? warnings : &ignored, &error))
        fail_msg("%s: %s", format, error.message);
    stemd_writer_close(&writer);
    return gain;
}

FILE *open_file(const char *path, const char *mode)
{
    FILE *file = fopen(path, mode);
    assert_non_null(file);
    return file;
}

void run_shell(const char *format, ...)
{
    char command[4096];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(command, sizeof command, format, arguments);
    va_end(arguments);
    if (system(command) != 0) /* NOLINT(bugprone-command-processor): the tests' own commands */
        fail_msg("failed: %s", command);
}

double error_db(const test_audio *expected, const test_audio *actual, double gain)
{
    if (actual->status != STEMD_OK)
        fail_msg("%s", actual->error.message);
    assert_int_equal(actual->channels, expected->channels);
    double worst = 0;
    for (int c = 0; c < actual->channels; c++) {
        double signal = 1e-30, noise = 0;
        for (size_t t = 0; t < SD_MIN(actual->frames, expected->frames); t++) {
            double wanted = gain * expected->samples[c][t];
            signal += wanted * wanted;
            noise += pow(actual->samples[c][t] - wanted, 2);
        }
        worst = noise / signal <= worst ? worst : noise / signal;
    }
    return 10 * log10(worst + 1e-30);
}

bool has_warning(const stemd_warnings *warnings, const char *code)
{
    for (int i = 0; i < warnings->count; i++)
        if (strcmp(warnings->items[i].code, code) == 0)
            return true;
    return false;
}

void assert_refused(const char *paths, const stemd_limits *limits, stemd_status status,
                    const char *phrase)
{
    test_audio audio = read_audio(paths, limits);
    if (audio.status != status || !strstr(audio.error.message, phrase))
        fail_msg("%s: got %s \"%s\", wanted \"%s\"", paths, stemd_status_code(audio.status),
                 audio.error.message, phrase);
}
