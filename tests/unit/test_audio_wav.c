/* WAV files built byte by byte, the way that various recorders write them. */
#include "tests/support/audio_files.h"

#include "core/audio/wav.h"

#include <fcntl.h>
#include <math.h>
#include <stdio.h>
#include <unistd.h>

enum { RATE = 8000, FRAMES = 20001 };

typedef struct {
    int encoding, container_bytes, stated_bits;
    int valid_bits;  /* extensible if not 0 */
    int stored_bits; /* of integers, counted from the bottom; 0 to fill the container */
    int zero_bits;   /* at the bottom */
    float level;     /* 0 for 1 */
    bool has_size;   /* otherwise the true one */
    uint32_t size;
    const char *before, *after; /* chunks, without their sizes */
} recipe;

static const recipe pcm16 = {.encoding = SD_WAV_INTEGER, .container_bytes = 2, .stated_bits = 16};

static void put(FILE *file, uint64_t value, int count)
{
    fwrite(&value, 1, count, file);
}

static void put_chunk(FILE *file, const char *text, bool padded)
{
    if (!text)
        return;
    size_t size = strlen(text) - 4;
    fwrite(text, 1, 4, file);
    put(file, size, 4);
    fwrite(text + 4, 1, size + (padded && size % 2), file);
}

static void put_sample(FILE *file, const recipe *wav, double value)
{
    int bits = wav->stored_bits ? wav->stored_bits : 8 * wav->container_bytes;
    uint64_t integer = (uint64_t)llround(ldexp(value, bits - 1 - wav->zero_bits)) << wav->zero_bits;
    if (wav->encoding == SD_WAV_INTEGER)
        put(file, integer + (bits == 8 ? 128 : 0), wav->container_bytes);
    else if (bits == 32)
        fwrite(&(float){(float)value}, sizeof(float), 1, file);
    else
        fwrite(&value, sizeof value, 1, file);
}

/* Writes in.wav, and returns what it should read as. */
static test_audio build(recipe wav)
{
    test_audio audio = make_sweeps(RATE, 2, FRAMES);
    uint32_t size = wav.has_size ? wav.size : FRAMES * 2U * wav.container_bytes;
    FILE *file = open_file("in.wav", "wb");
    fputs("RIFF....WAVE", file);
    put_chunk(file, wav.before, wav.valid_bits);
    fputs("fmt ", file);
    put(file, wav.valid_bits ? 40 : 16, 4);
    put(file, wav.valid_bits ? SD_WAV_EXTENSIBLE : wav.encoding, 2);
    put(file, 2, 2);
    put(file, RATE, 4);
    put(file, RATE * 2 * wav.container_bytes, 4);
    put(file, 2 * wav.container_bytes, 2);
    put(file, wav.stated_bits, 2);
    if (wav.valid_bits) {
        put(file, 22 | wav.valid_bits << 16 | 3ULL << 32, 8);
        put(file, 0x0010000000000000 | wav.encoding, 8);
        put(file, 0x719b3800aa000080, 8);
    }
    fputs("data", file);
    put(file, size, 4);
    long data_offset = ftell(file);
    for (int i = 0; i < 2 * FRAMES; i++)
        put_sample(file, &wav, audio.samples[i % 2][i / 2] *= wav.level ? wav.level : 1);
    put_chunk(file, wav.after, true);
    long end = wav.has_size ? data_offset + size : ftell(file);
    fseek(file, 4, SEEK_SET);
    put(file, end - 8, 4);
    fclose(file);
    return audio;
}

static void assert_reads_whole(recipe wav, double most_error_db, const char *warning)
{
    test_audio expected = build(wav), actual = read_audio("in.wav", nullptr);
    assert_true(error_db(&expected, &actual, 1) < most_error_db);
    assert_int_equal(actual.frames, FRAMES);
    assert_int_equal(actual.rate, RATE);
    assert_int_equal(actual.warnings.count, warning != nullptr);
    assert_true(!warning || has_warning(&actual.warnings, warning));
}

static void reads_every_sample_type(void **)
{
    static const int types[][3] = {{1, 1, -35},  {1, 2, -85},  {1, 3, -130}, {1, 4, -140},
                                   {1, 8, -140}, {3, 4, -200}, {3, 8, -200}};
    for (size_t i = 0; i < 2 * SD_COUNT(types); i++) {
        const int *type = types[i / 2];
        assert_reads_whole((recipe){.encoding = type[0],
                                    .container_bytes = type[1],
                                    .stated_bits = 8 * type[1],
                                    .valid_bits = i % 2 ? 8 * type[1] : 0},
                           type[2], nullptr);
    }
}

static void reads_24_bits_at_either_end_of_four_bytes(void **)
{
    for (int form = 0; form < 8; form++) {
        bool extensible = form & 1, at_top = form & 2, quiet = form & 4;
        /* Quiet samples at the top look like 16-bit ones at the bottom: the header decides. */
        if (quiet && at_top && !extensible)
            continue;
        assert_reads_whole((recipe){.encoding = SD_WAV_INTEGER,
                                    .container_bytes = 4,
                                    .stated_bits = extensible ? 32 : 24,
                                    .valid_bits = extensible ? 24 : 0,
                                    .stored_bits = at_top ? 32 : 24,
                                    .zero_bits = at_top ? 8 : 0,
                                    .level = quiet ? 1e-3F : 1},
                           -70, nullptr);
    }
}

static void skips_other_chunks_with_or_without_padding(void **)
{
    recipe wav = pcm16;
    wav.before = "bextodd";
    wav.after = "LISTINFOtitle";
    assert_reads_whole(wav, -85, nullptr);
    wav.valid_bits = 16;
    assert_reads_whole(wav, -85, nullptr);
}

static void reads_to_the_end_when_the_length_is_unknown(void **)
{
    static const uint32_t sizes[] = {0, UINT32_MAX, 0x7ffff000, 0x7fffffff, 0x80000000};
    for (size_t i = 0; i < SD_COUNT(sizes); i++) {
        recipe wav = pcm16;
        wav.has_size = true;
        wav.size = sizes[i];
        assert_reads_whole(wav, -85, nullptr);
    }
}

static void warns_when_header_and_file_disagree(void **)
{
    recipe wav = pcm16;
    wav.has_size = true;
    wav.size = 4000;
    assert_reads_whole(wav, -85, "unfinished_header");
    wav.size = 3000000000;
    assert_reads_whole(wav, -85, "truncated_input");
}

static void trailing_junk_is_not_audio(void **)
{
    build(pcm16);
    run_shell("head -c 500 /dev/zero >> in.wav");
    test_audio audio = read_audio("in.wav", nullptr);
    assert_int_equal(audio.frames, FRAMES);
    assert_int_equal(audio.warnings.count, 0);
}

static void every_cut_is_refused_or_warned_of(void **)
{
    build(pcm16);
    for (int size = 100; size >= 12; size--) {
        assert_int_equal(truncate("in.wav", size), 0);
        test_audio audio = read_audio("in.wav", nullptr);
        if (size < 48)
            assert_int_equal(audio.status, STEMD_ERR_INPUT);
        else
            assert_true(has_warning(&audio.warnings, "truncated_input"));
    }
}

/* The files are sparse, so they take no space. */
static void files_over_4_gb_keep_their_length(void **)
{
    const uint64_t frames = 700000000;
    sd_wav_format format = {SD_WAV_FLOAT, 48000, 2, .sample_bytes = 4};
    for (int wrapped = 0; wrapped < 2; wrapped++) {
        uint8_t header[SD_WAV_HEADER_MAX];
        size_t size =
            sd_wav_header(&format, nullptr, wrapped ? frames % (1 << 29) : frames, true, header);
        assert_true(sd_has_tag(header, wrapped ? "RIFF" : "RF64"));
        int file = open("big.wav", O_WRONLY | O_CREAT, 0600);
        assert_true(sd_write_all(file, header, size));
        assert_int_equal(ftruncate(file, size + 8 * frames), 0);
        close(file);
        if (!wrapped)
            run_shell("ffprobe -v error -show_entries stream=duration_ts big.wav | grep -q =%lu",
                      frames);

        stemd_reader reader;
        stemd_error error;
        assert_int_equal(
            stemd_reader_open(&(stemd_input){.path = "big.wav"}, 1, nullptr, &reader, &error), 0);
        assert_int_equal(reader.expected_frames, frames);
        stemd_reader_close(&reader);
    }
}

int main()
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reads_every_sample_type),
        cmocka_unit_test(reads_24_bits_at_either_end_of_four_bytes),
        cmocka_unit_test(skips_other_chunks_with_or_without_padding),
        cmocka_unit_test(reads_to_the_end_when_the_length_is_unknown),
        cmocka_unit_test(warns_when_header_and_file_disagree),
        cmocka_unit_test(trailing_junk_is_not_audio),
        cmocka_unit_test(every_cut_is_refused_or_warned_of),
        cmocka_unit_test(files_over_4_gb_keep_their_length),
    };
    return cmocka_run_group_tests(tests, enter_scratch_folder, leave_scratch_folder);
}
