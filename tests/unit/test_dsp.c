#include "core/dsp/delay_line.h"
#include "core/dsp/stft.h"
#include "tests/support/audio_files.h"
#include "tests/support/in_memory.h"

#include <math.h>
#include <stdlib.h>

static void the_fft_is_the_dft(void **)
{
    static const size_t sizes[] = {2, 4, 6, 31, 62, 64, 66, 130, 255, 1000};
    sd_random random = {1};
    for (size_t i = 0; i < SD_COUNT(sizes); i++) {
        sd_arena arena = {};
        size_t size = sizes[i];
        sd_signal input = make_mixture(&random, 1, 1, size, nullptr, &arena);
        float complex *spectrum = sd_arena_alloc(&arena, size / 2 + 1, sizeof *spectrum);
        sd_fft *fft = sd_fft_create(size);
        sd_fft_forward(fft, input.channel[0], spectrum);
        for (size_t k = 0; k <= size / 2; k++) {
            double complex sum = 0;
            for (size_t t = 0; t < size; t++)
                sum += input.channel[0][t] * cexp(-2 * M_PI * I * (double)(k * t) / (double)size);
            assert_true(cabs(sum - spectrum[k]) < 1e-5);
        }
        sd_fft_destroy(fft);
        sd_arena_free(&arena);
    }
}

static void any_window_hop_and_length_inverts_exactly(void **)
{
    sd_random random = {2};
    sd_pool *pool = sd_pool_create(3);
    for (int trial = 0; trial < 120; trial++) {
        sd_arena arena = {};
        size_t size = 16 + sd_random_below(&random, 400);
        size_t hop = size / 2 - sd_random_below(&random, trial % 2 ? size / 2 - size / 16 : 1);
        size_t length = 1 + sd_random_below(&random, trial % 3 ? 6000 : 20);
        sd_signal input = make_mixture(&random, 2, 2, length, nullptr, &arena),
                  output = sd_signal_buffer(&arena, 2, length);
        sd_stft *stft = sd_stft_create((sd_window)sd_random_below(&random, 3), size, hop, pool);
        sd_spectrogram spectra =
            sd_spectrogram_alloc(&arena, stft->bins, sd_stft_frames(stft, length), 2);
        sd_stft_forward(stft, &input, &spectra);
        sd_stft_inverse(stft, &spectra, &output);
        assert_true(signal_to_error_db(&input, &output) > 115);
        sd_stft_destroy(stft);
        sd_arena_free(&arena);
    }
    sd_pool_destroy(pool);
}

static double tone(double position)
{
    return sin(2.6 * position) + cos(0.01 * position);
}

static void a_tape_plays_between_its_samples(void **)
{
    enum { LENGTH = 4000, PLAYED = 1001 };
    sd_random random = {5};
    for (int trial = 0; trial < 50; trial++) {
        sd_delay_line line = {};
        for (int t = 0; t < LENGTH; t++)
            assert_true(sd_delay_line_append(&line, &(float){(float)tone(t)}, 1));
        double position = sd_random_uniform(&random, 100, 2000),
               speed = 1 + sd_random_uniform(&random, -1e-4, 1e-4);
        float out[PLAYED];
        sd_delay_line_forget(&line, position);
        sd_delay_line_read(&line, position, speed, out, PLAYED);
        for (int t = 0; t < PLAYED; t++)
            assert_true(fabs(out[t] - tone(position + t * speed)) < 3e-3);
        sd_delay_line_read(&line, LENGTH - 1, 1, out, 2);
        assert_true(out[0] == (float)tone(LENGTH - 1) && out[1] == 0);
        free(line.samples);
    }
}

int main()
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_fft_is_the_dft),
        cmocka_unit_test(any_window_hop_and_length_inverts_exactly),
        cmocka_unit_test(a_tape_plays_between_its_samples),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
