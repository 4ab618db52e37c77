/* Making and reading audio files in tests. Everything here fails the running test on an error. */
#ifndef TESTS_AUDIO_FILES_H
#define TESTS_AUDIO_FILES_H

#include "core/base/base.h"

#include <stdio.h>

/* clang-format off */
#include <setjmp.h>
#include <stdarg.h>
#include <cmocka.h>
/* clang-format on */

typedef struct {
    stemd_status status;
    stemd_error error;
    stemd_warnings warnings;
    int rate, channels;
    uint32_t channel_mask;
    size_t frames;
    float *samples[STEMD_MAX_CHANNELS];
} test_audio;

/* A cmocka group's set-up and tear-down: they enter and remove a temporary folder, and free the
 * samples of every test_audio. */
int enter_scratch_folder(void **state);
int leave_scratch_folder(void **state);

/* A different mix of sweeps in each channel, peaking near 0.5, so that a shift or swap shows. */
test_audio make_sweeps(int rate, int channels, size_t frames);

/* `paths` is comma-separated. A failure is reported in `status`, and does not fail the test. */
test_audio read_audio(const char *paths, const stemd_limits *limits);

/* Writes stems named s0, s1... to the current folder. Returns the gain. */
double write_stems(const test_audio *stems, int count, const char *format,
                   stemd_warnings *warnings);

FILE *open_file(const char *path, const char *mode);

[[gnu::format(printf, 1, 2)]] void run_shell(const char *format, ...);

/* The error of `actual` against `gain` times `expected`, in dB, in the worst channel. */
double error_db(const test_audio *expected, const test_audio *actual, double gain);

bool has_warning(const stemd_warnings *warnings, const char *code);
void assert_refused(const char *paths, const stemd_limits *limits, stemd_status status,
                    const char *phrase);

#endif
