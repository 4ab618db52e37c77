#include "tests/support/audio_files.h"

#include <math.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>

typedef struct {
    const char *name, *extension;
    double most_error_db;
} stem_format;

static const stem_format formats[] = {
    {"wav", "wav", -200},   {"wav16", "wav", -75}, {"wav24", "wav", -120},
    {"flac", "flac", -115}, {"mp3", "mp3", -20},   {"opus", "opus", -18},
};
enum { WAV, WAV16, WAV24, FLAC, MP3, OPUS };

static test_audio read_stem(int index, const stem_format *format)
{
    char path[16];
    snprintf(path, sizeof path, "s%d.%s", index, format->extension);
    return read_audio(path, nullptr);
}

static test_audio assert_stem(const test_audio *stem, int index, const stem_format *format,
                              double gain)
{
    test_audio audio = read_stem(index, format);
    double error = error_db(stem, &audio, gain);
    if (error > format->most_error_db || audio.frames != stem->frames || audio.rate != stem->rate ||
        audio.warnings.count)
        fail_msg("%s: %.1f dB, %zu of %zu frames at %d Hz, warning \"%s\"", format->name, error,
                 audio.frames, stem->frames, audio.rate, audio.warnings.items[0].message);
    return audio;
}

static void scale(test_audio *audio, float factor)
{
    for (int c = 0; c < audio->channels; c++)
        for (size_t t = 0; t < audio->frames; t++)
            audio->samples[c][t] *= factor;
}

static float peak(const test_audio *audio)
{
    float highest = 0;
    for (int c = 0; c < audio->channels; c++)
        for (size_t t = 0; t < audio->frames; t++)
            highest = fmaxf(highest, fabsf(audio->samples[c][t]));
    return highest;
}

static void stems_keep_their_length_and_repeat_byte_for_byte(void **)
{
    test_audio stem = make_sweeps(48000, 1, 20 * 1152 + 1); /* MP3's longest padding */
    for (size_t i = 0; i < SD_COUNT(formats); i++) {
        stemd_warnings warnings = {};
        assert_true(write_stems(&stem, 1, formats[i].name, &warnings) == 1);
        assert_int_equal(warnings.count, 0);
        assert_stem(&stem, 0, &formats[i], 1);
        run_shell("mv s0.%s first", formats[i].extension);
        write_stems(&stem, 1, formats[i].name, nullptr);
        run_shell("cmp first s0.%s", formats[i].extension);
    }
}

static void loud_stems_share_one_gain(void **)
{
    test_audio stems[] = {make_sweeps(48000, 2, 24000), make_sweeps(48000, 2, 24000)};
    scale(&stems[1], 5);
    for (size_t i = 0; i < SD_COUNT(formats); i++) {
        stemd_warnings warnings = {};
        double gain = write_stems(stems, 2, formats[i].name, &warnings);
        assert_true(i == WAV ? gain == 1 : gain > 0.3 && gain < 0.41);
        assert_int_equal(has_warning(&warnings, "gain_reduced"), i != WAV);
        for (int stem = 0; stem < 2; stem++)
            assert_stem(&stems[stem], stem, &formats[i], gain);
    }
}

static void lossy_overshoot_does_not_clip(void **)
{
    test_audio noise = make_sweeps(48000, 1, 12000);
    sd_random random = {1};
    for (size_t t = 0; t < noise.frames; t++)
        noise.samples[0][t] = sd_random_below(&random, 2) ? 0.85F : -0.85F;
    for (int i = MP3; i <= OPUS; i++) {
        assert_true(write_stems(&noise, 1, formats[i].name, nullptr) < 0.9);
        test_audio audio = read_stem(0, &formats[i]);
        assert_true(peak(&audio) > 0.5 && peak(&audio) < 1);
    }
}

static void silent_stems_of_four_samples_exist(void **)
{
    test_audio silence = make_sweeps(48000, 2, 4);
    scale(&silence, 0);
    for (size_t i = 0; i < SD_COUNT(formats); i++) {
        assert_true(write_stems(&silence, 1, formats[i].name, nullptr) == 1);
        test_audio audio = read_stem(0, &formats[i]);
        assert_int_equal(audio.status, STEMD_OK);
        assert_int_equal(audio.frames, 4);
        assert_true(peak(&audio) < 1e-9);
    }
}

static void channels_keep_their_order_and_positions(void **)
{
    static const uint32_t masks[] = {0, 0x3f};
    test_audio stem = make_sweeps(48000, 6, 12000);
    for (size_t m = 0; m < SD_COUNT(masks); m++)
        for (size_t i = 0; i < SD_COUNT(formats); i++) {
            if (i == MP3)
                continue;
            stem.channel_mask = masks[m];
            write_stems(&stem, 1, formats[i].name, nullptr);
            test_audio audio = assert_stem(&stem, 0, &formats[i], 1);
            if (i != FLAC || masks[m]) /* FLAC implies a layout for each count. */
                assert_int_equal(audio.channel_mask, masks[m]);
        }
}

static void lossy_formats_resample_only_where_they_must(void **)
{
    static const int cases[][3] = {
        {MP3, 8000, 8000}, {MP3, 96000, 48000}, {MP3, 20000, 22050}, {OPUS, 44100, 48000}};
    for (size_t i = 0; i < SD_COUNT(cases); i++) {
        const stem_format *format = &formats[cases[i][0]];
        int rate = cases[i][1], stored_rate = cases[i][2];
        test_audio stem = make_sweeps(rate, 2, rate / 2);
        stemd_warnings warnings = {};
        write_stems(&stem, 1, format->name, &warnings);
        stem = make_sweeps(stored_rate, 2, stored_rate / 2);
        assert_stem(&stem, 0, format, 1);
        assert_int_equal(has_warning(&warnings, "resampled"),
                         cases[i][0] == MP3 && rate != stored_rate);
    }
}

static void wav_stems_of_any_shape_read_back(void **)
{
    sd_random random = {7};
    for (int round = 0; round < 30; round++) {
        int rate = (int)sd_random_uniform(&random, STEMD_MIN_RATE, STEMD_MAX_RATE);
        test_audio stem =
            make_sweeps(rate, 1 + (int)sd_random_below(&random, STEMD_MAX_MICROPHONES),
                        500 + sd_random_below(&random, 40000));
        write_stems(&stem, 1, formats[round % FLAC].name, nullptr);
        assert_stem(&stem, 0, &formats[round % FLAC], 1);
    }
}

/* Opens a writer for one stem in a new folder, and writes it. */
static stemd_status start(const test_audio *stem, const char *format, stemd_writer *writer,
                          stemd_error *error)
{
    stemd_options options = {};
    stemd_layout layout = {stem->rate, .count = 1, .stems = {{"a", .channels = stem->channels}}};
    run_shell("mkdir out");
    SD_TRY(stemd_options_set(&options, "format", format, error));
    SD_TRY(stemd_writer_open("out", &options, writer, error));
    SD_TRY(writer->begin(writer->state, &layout, error));
    return writer->write(writer->state, 0, (const float *const *)stem->samples, stem->frames,
                         error);
}

static void assert_nothing_is_left(stemd_writer *writer)
{
    stemd_writer_close(writer);
    run_shell("rmdir out");
}

static void an_abandoned_writer_leaves_nothing(void **)
{
    test_audio stem = make_sweeps(48000, 2, 48000);
    for (size_t i = 0; i < SD_COUNT(formats); i++) {
        stemd_writer writer;
        stemd_error error;
        double fraction = 0;
        if (start(&stem, formats[i].name, &writer, &error) ||
            writer.encode(writer.state, 2, &fraction, &error))
            fail_msg("%s", error.message);
        assert_int_equal(fraction == 1, i == WAV);
        assert_nothing_is_left(&writer);
    }
}

static void failures_are_reported_and_leave_nothing(void **)
{
    test_audio stem = make_sweeps(48000, 3, 48000);
    stemd_writer writer;
    stemd_error error;
    assert_int_equal(start(&stem, "mp3", &writer, &error), STEMD_ERR_OPTION);
    assert_non_null(strstr(error.message, "at most 2 channels"));
    assert_nothing_is_left(&writer);

    /* A limit on file size stands in for a disk that fills up while the stems are encoded. */
    struct rlimit usual;
    getrlimit(RLIMIT_FSIZE, &usual);
    signal(SIGXFSZ, SIG_IGN);
    stem.channels = 2;
    for (size_t i = WAV16; i < SD_COUNT(formats); i++) {
        double gain;
        stemd_status status = start(&stem, formats[i].name, &writer, &error);
        assert_int_equal(status, STEMD_OK);
        setrlimit(RLIMIT_FSIZE, &(struct rlimit){5000, usual.rlim_max});
        if (status == STEMD_OK)
            status = writer.finish(writer.state, &gain, &(stemd_warnings){}, &error);
        setrlimit(RLIMIT_FSIZE, &usual);
        assert_int_equal(status, STEMD_ERR_IO);
        assert_nothing_is_left(&writer);
    }
}

int main()
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(stems_keep_their_length_and_repeat_byte_for_byte),
        cmocka_unit_test(loud_stems_share_one_gain),
        cmocka_unit_test(lossy_overshoot_does_not_clip),
        cmocka_unit_test(silent_stems_of_four_samples_exist),
        cmocka_unit_test(channels_keep_their_order_and_positions),
        cmocka_unit_test(lossy_formats_resample_only_where_they_must),
        cmocka_unit_test(wav_stems_of_any_shape_read_back),
        cmocka_unit_test(an_abandoned_writer_leaves_nothing),
        cmocka_unit_test(failures_are_reported_and_leave_nothing),
    };
    return cmocka_run_group_tests(tests, enter_scratch_folder, leave_scratch_folder);
}
