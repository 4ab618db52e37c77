/* The lead model's kernels, dictionaries and trackers' parts, against plain equations. */
#include "core/imm/dictionary.h"
#include "core/imm/imm_kernels.h"
#include "core/imm/melody.h"
#include "core/imm/viterbi.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include <cmocka.h>

enum { COUNT = 34 * SD_LANES, MARGIN = SD_LANES };

static void fill(float *values, size_t count, sd_random *random)
{
    for (size_t i = 0; i < count; i++)
        values[i] = (float)exp(3 * sd_random_normal(random));
}

static void gradient_kernels_follow_the_equations(void **)
{
    sd_random random = {1};
    float power[COUNT], lead[COUNT], backing[COUNT], upper[COUNT], lower[COUNT];
    for (sd_cpu level = 0; level <= sd_cpu_level(); level++) {
        const sd_imm_kernels_table *kernels = sd_imm_kernels_at(level);
        fill(power, COUNT, &random);
        fill(lead, COUNT, &random);
        fill(backing, COUNT, &random);
        kernels->gradient(power, lead, 0.25F, backing, 0.125F, upper, lower, COUNT);
        double cost = 0;
        for (int i = 0; i < COUNT; i++) {
            double model = 0.25 * lead[i] + backing[i] + 0.125;
            assert_float_equal(upper[i] * model * model / power[i], 1, 1e-6);
            assert_float_equal(lower[i] * model, 1, 1e-6);
            cost += power[i] / model - log(power[i] / model) - 1;
            lead[i] = 2;
        }
        assert_float_equal(kernels->divergence(power, lower, COUNT) / cost, 1, 1e-6);

        upper[0] = lower[0] = 0;
        kernels->update(lead, upper, lower, COUNT - 3);
        for (int i = 0; i < COUNT; i++)
            assert_float_equal(lead[i] / (i && i < COUNT - 3 ? upper[i] / lower[i] : 1), 2, 1e-6);
    }
}

static void tracking_kernels_are_exact(void **)
{
    static const float costs[] = {0, 0.5F, 0.5F, 4};
    sd_random random = {2};
    float in[COUNT + 2 * MARGIN], medians[COUNT], best[COUNT];
    fill(in, SD_COUNT(in), &random);
    for (sd_cpu level = 0; level <= sd_cpu_level(); level++) {
        sd_imm_kernels_at(level)->median(in, medians, COUNT);
        sd_imm_kernels_at(level)->best_move(in + MARGIN, costs, 4, 7, best, COUNT);
        for (int i = 0; i < COUNT; i++) {
            int below = 0, above = 0;
            for (int k = 0; k < SD_IMM_MEDIAN_WIDTH; k++) {
                below += in[i + k] < medians[i];
                above += in[i + k] > medians[i];
            }
            assert_true(below == SD_IMM_MEDIAN_WIDTH / 2 && above == below);
            float expected = 7;
            for (int d = -3; d <= 3; d++)
                expected = fmaxf(expected, in[MARGIN + i + d] - costs[abs(d)]);
            assert_true(best[i] == expected);
        }
    }
}

static void source_spectra_are_those_of_the_glottal_series(void **)
{
    enum { RATE = 8000, SIZE = 256 };
    assert_float_equal(creal(sd_imm_glottal_harmonic(1)), 0.680970, 1e-6);
    assert_float_equal(cimag(sd_imm_glottal_harmonic(1)), 0.493191, 1e-6);
    assert_int_equal(sd_imm_scale_make(100, 800, 20).count, 721);

    sd_arena arena = {};
    sd_stft *stft = sd_stft_create(SD_WINDOW_SINE, SIZE, 50, nullptr);
    sd_imm_bands bands = sd_imm_bands_make(stft->bins, INFINITY, &arena);
    sd_imm_scale scale = sd_imm_scale_make(101, 800, 1);
    const float *spectra = sd_imm_source_spectra(&scale, stft, RATE, &bands, &arena);
    for (int u = 0; u < scale.count; u += 9) {
        double cycles = sd_imm_scale_hz(&scale, u) / RATE, expected[SIZE / 2 + 1], peak = 0;
        double wave[SIZE] = {};
        for (int h = 1; h * cycles <= 0.5; h++)
            for (int t = 0; t < SIZE; t++)
                wave[t] += creal(sd_imm_glottal_harmonic(h) * cexp(2 * M_PI * I * h * cycles * t));
        for (int f = 0; f <= SIZE / 2; f++) {
            double complex sum = 0;
            for (int t = 0; t < SIZE; t++)
                sum += sin(M_PI * t / SIZE) * wave[t] * cexp(-2 * M_PI * I * f * t / SIZE);
            peak = fmax(peak, expected[f] = pow(cabs(sum), 2));
        }
        for (int f = 0; f <= SIZE / 2; f++)
            assert_float_equal(sqrtf(spectra[u * bands.stride + f]), sqrt(expected[f] / peak),
                               1e-4);
    }
    sd_stft_destroy(stft);
    sd_arena_free(&arena);
}

static void bumps_are_152_bins_long_and_38_apart(void **)
{
    sd_arena arena = {};
    sd_imm_bands bands = sd_imm_bands_make(1025, INFINITY, &arena);
    const float *bumps = sd_imm_bump_spectra(30, &bands, &arena);
    for (int p = 0; p < 30; p++)
        for (int f = 0; f < 1025; f++) {
            int offset = f - (38 * (p - 1) - 76);
            double hann =
                offset >= 0 && offset < 152 ? 0.5 - 0.5 * cos(2 * M_PI * offset / 151) : 0;
            assert_float_equal(bumps[p * bands.stride + f], hann, 1e-6);
        }
    sd_arena_free(&arena);
}

enum { STATES = 7, FRAMES = 5, REACH = 3 };
static const float move_costs[REACH + 1] = {0, 0, 1, 2.5F};

static double path_score(const float *scores, const int *path, bool normalise)
{
    double total = scores[path[0]];
    for (int n = 1; n < FRAMES; n++) {
        double chances = 0;
        for (int v = 0; normalise && v < STATES; v++)
            chances += expf(-move_costs[SD_MIN(abs(path[n - 1] - v), REACH)]);
        total += scores[n * STATES + path[n]] - (normalise ? log(chances) : 0) -
                 move_costs[SD_MIN(abs(path[n - 1] - path[n]), REACH)];
    }
    return total;
}

static void no_path_beats_viterbi(void **)
{
    sd_random random = {3};
    for (int trial = 0; trial < 10; trial++) {
        float scores[FRAMES * STATES], copy[FRAMES * STATES];
        for (int i = 0; i < FRAMES * STATES; i++)
            copy[i] = scores[i] = (float)(sd_random_normal(&random) * (trial + 1) / 4);
        int path[FRAMES];
        sd_imm_moves moves = {.costs = move_costs, .reach = REACH, .normalise = trial % 2};
        assert_true(sd_imm_viterbi(copy, FRAMES, STATES, &moves, path));
        double found = path_score(scores, path, moves.normalise);
        for (int code = 0; code < (int)pow(STATES, FRAMES); code++) {
            for (int n = 0, rest = code; n < FRAMES; n++, rest /= STATES)
                path[n] = rest % STATES;
            assert_true(path_score(scores, path, moves.normalise) <= found + 1e-5);
        }
    }
}

static void gaps_in_a_pitch_track_are_silent_but_notes_hold(void **)
{
    stemd_pitch dense[] = {{.seconds = 0.1, .hz = 200},
                           {.seconds = 0.11, .hz = 201},
                           {.seconds = 0.12, .hz = 202},
                           {.seconds = 0.389, .hz = 300},
                           {.seconds = 0.399, .hz = -301}};
    stemd_pitch notes[] = {
        {.seconds = 0.05, .hz = 200}, {.seconds = 0.25, .hz = 0}, {.seconds = 0.38, .hz = 300}};
    float hz[6];
    sd_imm_track track = {.start = 0, .hop = 800, .frames = 6, .hz = hz};
    sd_imm_track_from_melody(&(stemd_melody){.points = dense, .count = SD_COUNT(dense)}, 8000,
                             &track);
    assert_memory_equal(hz, ((float[]){0, 200, 0, 0, -301, 0}), sizeof hz);
    sd_imm_track_from_melody(&(stemd_melody){.points = notes, .count = SD_COUNT(notes)}, 8000,
                             &track);
    assert_memory_equal(hz, ((float[]){0, 200, 200, 0, 300, 300}), sizeof hz);
}

int main()
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(gradient_kernels_follow_the_equations),
        cmocka_unit_test(tracking_kernels_are_exact),
        cmocka_unit_test(source_spectra_are_those_of_the_glottal_series),
        cmocka_unit_test(bumps_are_152_bins_long_and_38_apart),
        cmocka_unit_test(no_path_beats_viterbi),
        cmocka_unit_test(gaps_in_a_pitch_track_are_silent_but_notes_hold),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
