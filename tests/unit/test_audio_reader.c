#include "tests/support/audio_files.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define FFMPEG "ffmpeg -v error -y "
#define PICTURE "-f lavfi -i color=size=32x32:rate=5:duration=3 "

enum { RATE = 48000, FRAMES = 2 * RATE + 123 };

static void save(const test_audio *audio, const char *path)
{
    write_stems(audio, 1, "wav", nullptr);
    assert_int_equal(rename("s0.wav", path), 0);
}

typedef struct {
    const char *arguments; /* of ffmpeg; input 1 is a picture */
    double most_error_db;  /* 0 where the format does not record its delay */
    size_t most_extra_frames;
} sample_format;

static const sample_format formats[] = {
    {"-map 0 -f flac", -100, 0},
    {"-map 0 -f aiff", -80, 0},
    {"-map 0 -f w64", -80, 1}, /* ffmpeg counts its padding as audio. */
    {"-map 0 -f caf", -80, 0},
    {"-map 0 -f au", -80, 0},
    {"-map 0 -rf64 always -write_bext 1 -f wav", -80, 0},
    {"-map 0 -c:a pcm_mulaw -f wav", -30, 0},
    {"-map 0 -c:a libvorbis -f ogg", -15, 0},
    {"-map 0 -f opus", -15, 0},
    {"-map 0 -f mp3", -15, 0},
    {"-map 0 -q:a 4 -write_xing 0 -f mp3", 0, 2304},
    {"-map 0 -f adts", 0, 2048},
    {"-map 0 -f ipod", -15, 0},
    {"-map 0 -c:a alac -movflags faststart -f ipod", -100, 0},
    {"-map 0 -live 1 -f webm", -15, 0},
    {"-map 0 -movflags frag_keyframe+empty_moov -f mp4", 0, 2048},
    {"-map 1 -map 0 -c:v mpeg4 -movflags faststart -f mp4", -15, 0},
    {"-map 1 -map 0 -c:v mjpeg -c:a pcm_s24le -f mov", -100, 0},
    {"-map 1 -map 0 -c:v libtheora -c:a libvorbis -f ogg", -15, 128},
};

/* One run of ffmpeg writes them all, to 0.wav, 1.wav... whatever they hold. */
static test_audio make_every_format()
{
    test_audio audio = make_sweeps(RATE, 2, FRAMES);
    save(&audio, "in.wav");
    char outputs[2048] = "";
    for (size_t i = 0, at = 0; i < SD_COUNT(formats); i++)
        at += snprintf(outputs + at, sizeof outputs - at, " %s %zu.wav", formats[i].arguments, i);
    run_shell(FFMPEG "-i in.wav " PICTURE "%s", outputs);
    return audio;
}

static void check_whole(const test_audio *expected, const char *path, const sample_format *format)
{
    test_audio audio = read_audio(path, nullptr);
    double error = error_db(expected, &audio, 1);
    if ((format->most_error_db && error > format->most_error_db) || audio.frames < FRAMES ||
        audio.frames > FRAMES + format->most_extra_frames || audio.rate != RATE ||
        audio.warnings.count)
        fail_msg("%s: %.1f dB, %zu frames, warning \"%s\"", format->arguments, error, audio.frames,
                 audio.warnings.items[0].message);
}

static void check_cut(const char *path, const sample_format *format)
{
    run_shell("truncate -s $(($(stat -c %%s %s) * 3 / 4 - 7)) %s", path, path);
    test_audio audio = read_audio(path, nullptr);
    bool told = audio.status == STEMD_OK ? has_warning(&audio.warnings, "truncated_input") ||
                                               has_warning(&audio.warnings, "damaged_input")
                                         : strstr(audio.error.message, "cut short") != nullptr;
    if (!told)
        fail_msg("%s: a cut went unnoticed: %s", format->arguments, audio.error.message);
}

static void reads_each_format_by_content_and_notices_a_cut(void **)
{
    test_audio expected = make_every_format();
    for (size_t i = 0; i < SD_COUNT(formats); i++) {
        char path[16];
        snprintf(path, sizeof path, "%zu.wav", i);
        check_whole(&expected, path, &formats[i]);
        check_cut(path, &formats[i]);
    }
}

static void reads_pipes_and_what_was_written_to_one(void **)
{
    test_audio expected = make_sweeps(RATE, 2, FRAMES);
    save(&expected, "in.wav");
    run_shell(FFMPEG "-i in.wav -f flac pipe:3 -f aiff pipe:4 -rf64 always -f wav pipe:5 "
                     "3>flac 4>aiff 5>rf64; mkfifo pipe; cat flac > pipe &");
    static const char *const paths[] = {"pipe", "flac", "aiff", "rf64"};
    for (size_t i = 0; i < SD_COUNT(paths); i++)
        check_whole(&expected, paths[i], &(sample_format){paths[i], -80, 0});
    stemd_limits one_second = {.max_seconds = 1};
    assert_refused("flac", &one_second, STEMD_ERR_LIMIT, "limit of 1 seconds");
    check_cut("flac", &(sample_format){.arguments = "piped FLAC"});
}

static void reads_all_of_a_chained_ogg_and_names_extra_tracks(void **)
{
    test_audio audio = make_sweeps(RATE, 1, RATE);
    save(&audio, "in.wav");
    run_shell(FFMPEG "-i in.wav a.opus b.opus -map 0 -map 0 -c:a flac two.mka; "
                     "cat a.opus b.opus > chain");
    assert_in_range(read_audio("chain", nullptr).frames, 2 * RATE, 2 * RATE + 1000);
    audio = read_audio("two.mka", nullptr);
    assert_true(has_warning(&audio.warnings, "several_sound_tracks"));
}

static void a_hole_in_the_middle_is_warned_of(void **)
{
    test_audio audio = make_sweeps(RATE, 2, 2 * FRAMES);
    save(&audio, "in.wav");
    run_shell(FFMPEG "-i in.wav -b:a 200k -page_duration 200000 hole.opus -b:a 200k hole.mp3; "
                     "for f in hole.*; do "
                     "dd if=/dev/zero of=$f bs=3k seek=12 count=1 conv=notrunc status=none; done");
    for (int i = 0; i < 2; i++) {
        audio = read_audio(i ? "hole.opus" : "hole.mp3", nullptr);
        assert_true(has_warning(&audio.warnings, "damaged_input"));
    }
}

static void surround_channels_come_in_wave_order(void **)
{
    test_audio expected = make_sweeps(RATE, 5, RATE / 2);
    expected.channel_mask = 0x37;
    save(&expected, "in.wav");
    run_shell(FFMPEG "-i in.wav -q:a 8 five.ogg");
    test_audio audio = read_audio("five.ogg", nullptr);
    assert_true(error_db(&expected, &audio, 1) < -15);
    assert_int_equal(audio.channel_mask, 0x37);
}

static void errors_name_the_cause(void **)
{
    test_audio audio = make_sweeps(RATE, 3, RATE);
    save(&audio, "in.wav");
    audio.rate = 7999;
    save(&audio, "slow.wav");
    audio.rate = 44100;
    save(&audio, "other.wav");
    audio.frames = 0;
    save(&audio, "header.wav");
    run_shell(": > empty; echo hello > text; " FFMPEG PICTURE "-c:v mpeg4 mute.mp4");
    assert_refused("", nullptr, STEMD_ERR_INPUT, "no audio file");
    assert_refused("missing", nullptr, STEMD_ERR_INPUT, "missing: No such file");
    assert_refused(".", nullptr, STEMD_ERR_INPUT, "is a folder");
    assert_refused("empty", nullptr, STEMD_ERR_INPUT, "empty is empty");
    assert_refused("text", nullptr, STEMD_ERR_INPUT, "text is not audio");
    assert_refused("header.wav", nullptr, STEMD_ERR_INPUT, "holds no audio");
    assert_refused("mute.mp4", nullptr, STEMD_ERR_INPUT, "no sound track");
    assert_refused("slow.wav", nullptr, STEMD_ERR_LIMIT, "7999 Hz");
    assert_refused("in.wav,other.wav", nullptr, STEMD_ERR_INPUT,
                   "48000 Hz and other.wav has 44100");
    assert_refused("1,2,3", &(stemd_limits){.max_channels = 2}, STEMD_ERR_LIMIT, "3 files");
    assert_refused("in.wav", &(stemd_limits){.max_channels = 2}, STEMD_ERR_LIMIT, "3 channels");
    assert_refused("in.wav", &(stemd_limits){.max_seconds = 0.9}, STEMD_ERR_LIMIT, "longer");
    assert_int_equal(read_audio("in.wav", &(stemd_limits){.max_seconds = 1}).frames, RATE);
}

static void a_playlist_opens_no_other_file(void **)
{
    test_audio audio = make_sweeps(RATE, 1, RATE);
    save(&audio, "neighbour.wav");
    run_shell("printf 'ffconcat version 1.0\\nfile neighbour.wav\\n' > concat; "
              "printf '#EXTM3U\\n#EXT-X-TARGETDURATION:1\\n#EXTINF:1,\\n%%s/neighbour.wav\\n"
              "#EXT-X-ENDLIST\\n' \"$PWD\" > list.m3u8");
    assert_refused("concat", nullptr, STEMD_ERR_INPUT, "is not audio");
    assert_refused("list.m3u8", nullptr, STEMD_ERR_INPUT, "is not audio");
}

static void bad_samples_become_silence(void **)
{
    test_audio audio = make_sweeps(RATE, 1, 5);
    memcpy(audio.samples[0], (float[]){NAN, INFINITY, -1e30F, 32767, 1e-9F}, 5 * sizeof(float));
    save(&audio, "in.wav");
    audio = read_audio("in.wav", nullptr);
    const float expected[] = {0, 0, 0, 32767, 1e-9F};
    assert_memory_equal(audio.samples[0], expected, sizeof expected);
    assert_true(has_warning(&audio.warnings, "invalid_samples"));
}

static void microphone_files_are_padded_to_the_longest(void **)
{
    test_audio both = make_sweeps(RATE, 2, FRAMES), one = both;
    one.channels = 1;
    one.frames = 9000;
    save(&one, "short.wav");
    one.frames = FRAMES;
    one.samples[0] = both.samples[1];
    save(&one, "long.wav");
    memset(both.samples[0] + 9000, 0, (FRAMES - 9000) * sizeof(float));
    test_audio audio = read_audio("short.wav,long.wav", nullptr);
    assert_true(error_db(&both, &audio, 1) < -200);
    assert_int_equal(audio.frames, FRAMES);
    assert_true(has_warning(&audio.warnings, "unequal_lengths"));
}

static void a_stereo_microphone_keeps_its_level(void **)
{
    static const float sides[][2] = {{1, 1}, {1, 0}, {0, 1}, {1, -1}};
    test_audio microphone = make_sweeps(RATE, 1, FRAMES), stereo = make_sweeps(RATE, 2, FRAMES);
    memset(microphone.samples[0], 0, RATE * sizeof(float));
    for (size_t i = 0; i < SD_COUNT(sides); i++) {
        for (size_t t = 0; t < 2 * (size_t)FRAMES; t++)
            stereo.samples[t % 2][t / 2] = sides[i][t % 2] * microphone.samples[0][t / 2];
        save(&stereo, "stereo.wav");
        test_audio audio = read_audio("stereo.wav,stereo.wav", nullptr);
        assert_int_equal(audio.channels, 2);
        audio.channels = 1;
        assert_true(error_db(&microphone, &audio, 1) < -120);
        assert_int_equal(has_warning(&audio.warnings, "opposite_polarity"), sides[i][1] < 0);
    }
}

int main()
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reads_each_format_by_content_and_notices_a_cut),
        cmocka_unit_test(reads_pipes_and_what_was_written_to_one),
        cmocka_unit_test(reads_all_of_a_chained_ogg_and_names_extra_tracks),
        cmocka_unit_test(a_hole_in_the_middle_is_warned_of),
        cmocka_unit_test(surround_channels_come_in_wave_order),
        cmocka_unit_test(errors_name_the_cause),
        cmocka_unit_test(a_playlist_opens_no_other_file),
        cmocka_unit_test(bad_samples_become_silence),
        cmocka_unit_test(microphone_files_are_padded_to_the_longest),
        cmocka_unit_test(a_stereo_microphone_keeps_its_level),

    };
    return cmocka_run_group_tests(tests, enter_scratch_folder, leave_scratch_folder);
}
