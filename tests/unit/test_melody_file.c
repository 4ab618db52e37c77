#include "core/base/base.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cmocka.h>

static char path[64];
static int descriptor;
static stemd_error error;

static stemd_status read_bytes(const char *bytes, size_t length, stemd_melody *melody)
{
    assert_int_equal(ftruncate(descriptor, 0), 0);
    assert_int_equal(pwrite(descriptor, bytes, length, 0), length);
    return stemd_melody_read(path, melody, &error);
}

static void every_dialect_reads_alike(void **)
{
    static const char *const files[] = {
        "0.5,220.25\n1.25,0\n2,1046.5\n",
        "\357\273\2770.5,220.25\r\n1.25,0\r\n2,1046.5",
        "0.5,220.25\r1.25,NaN\r2,1046.5\r",
        "Zeit;Tonh\xF6he\n0,5;220,25\n1,25;\n2;1.046,5\n;\n\n",
        "TIME,VALUE,LABEL\n0.500000000,220.25,\"a; b\"\n1.25,0,\n2.0,1046.5,c\n",
        "Take 3, corrected\n\nTime (s)\tPitch (Hz)\n0,5\t220,25\n1,25\t0\n2\t1046,5\n",
        "\"0,5\",\"220,25\"\n\"1,25\",\"0\"\n\"2\",\"1,046.5\"\n",
        "Time_s   F0_Hz\n 0.5   220.25\n 1.25   --undefined--\n 2   1046.5\n",
        "5e\u22121;220,25\n1,25;0\n2;1\u00A0046,5\n",
        "0,5 220,25\n1,25 0\n2 1046,5\n",
        ",frequency,time\n0,220.25,0.5\n1,,1.25\n2,1046.5,2\n",
        "sep=;\ntime_ms;hz\n500;220.25\n1250;0\n2000;1046.5\n",
        "# 1, 2\n2, 1046.5\n# moved\n5e-1, 220.25\n1.25, 0\n",
    };
    static const stemd_pitch expected[] = {{0.5, 220.25}, {1.25, 0}, {2, 1046.5}};
    for (size_t i = 0; i < SD_COUNT(files); i++) {
        stemd_melody melody;
        if (read_bytes(files[i], strlen(files[i]), &melody) != STEMD_OK)
            fail_msg("file %zu: %s", i, error.message);
        assert_int_equal(melody.count, SD_COUNT(expected));
        assert_memory_equal(melody.points, expected, sizeof expected);
        free(melody.points);
    }
}

static void faults_are_named(void **)
{
    static const char *const cases[][2] = {
        {"", "no rows"},
        {"220\n221\n", "no rows"},
        {"0,220\r\n0.1,A4\r\n", "line 2: 'A4' is not a pitch"},
        {"0,A4\n0.1,220\n", "line 1: 'A4'"},
        {"0,220\n0:01,220\n", "line 2: '0:01' is not a time"},
        {"#REF!,220\n0.1,220\n", "line 1: '#REF!' is not a time"},
        {"0,220\n0.1\n", "line 2: '0.1' is not followed by a pitch"},
        {"0,01,220,5\n", "decimal commas"},
        {"0,1e999\n", "not a pitch"},
        {"1,220\n1,330\n", "two pitches at 1 s"},
    };
    stemd_melody melody;
    for (size_t i = 0; i < SD_COUNT(cases); i++) {
        assert_int_equal(read_bytes(cases[i][0], strlen(cases[i][0]), &melody), STEMD_ERR_INPUT);
        assert_null(melody.points);
        if (!strstr(error.message, cases[i][1]))
            fail_msg("case %zu: %s", i, error.message);
    }
    assert_int_equal(read_bytes("\377\3761\0,\0", 6, &melody), STEMD_ERR_INPUT);
    assert_non_null(strstr(error.message, "UTF-16"));
}

static void what_is_written_reads_back(void **)
{
    enum { COUNT = 3000 };
    static stemd_pitch points[COUNT];
    sd_random random = {1};
    for (int i = 0; i < COUNT; i++)
        points[i] = (stemd_pitch){i * 0.0058, (i % 3 - 1) * sd_random_uniform(&random, 25, 3500)};
    stemd_melody written = {points, COUNT}, melody;
    assert_int_equal(stemd_melody_write(path, &written, &error), STEMD_OK);
    assert_int_equal(stemd_melody_read(path, &melody, &error), STEMD_OK);
    assert_int_equal(melody.count, COUNT);
    for (int i = 0; i < COUNT; i++) {
        assert_float_equal(melody.points[i].seconds, points[i].seconds, 2e-6);
        assert_float_equal(melody.points[i].hz, points[i].hz, 1e-3);
    }
    free(melody.points);
    assert_int_equal(stemd_melody_write("/dev/full", &written, &error), STEMD_ERR_IO);
}

int main()
{
    descriptor = memfd_create("melody", 0);
    snprintf(path, sizeof path, "/proc/self/fd/%d", descriptor);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_dialect_reads_alike),
        cmocka_unit_test(faults_are_named),
        cmocka_unit_test(what_is_written_reads_back),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
