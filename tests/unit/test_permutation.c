/* Permutation alignment alone: exact demixing matrices, with their rows shuffled, must come back in
 * one order. */
#include "core/spatial/permutation.h"
#include "tests/support/audio_files.h"

#include <math.h>

enum { BINS = 513, FRAMES = 200, MAX = STEMD_MAX_MICROPHONES };

typedef struct {
    int size;
    sd_random random;
    sd_complex mixing[BINS][SD_MATRIX_SIZE];
    sd_variances truth;
    sd_demixer demixer;
    sd_arena arena;
} problem;

/* Each source comes and goes in all bins together, and arrives with its own delays and an echo. */
static void make_problem(problem *self)
{
    int size = self->size;
    sd_spectrogram x = sd_spectrogram_alloc(&self->arena, BINS, FRAMES, size);
    x.data = sd_arena_floats(&self->arena, 2 * x.bins * size * x.stride);
    self->truth = sd_variances_alloc(&x, size, nullptr, &self->arena);
    self->truth.values = sd_arena_floats(&self->arena, size * x.bins * x.stride);
    assert_false(self->arena.failed);
    for (int n = 0; n < size; n++) {
        double levels[FRAMES];
        for (int j = 0; j < FRAMES; j++)
            levels[j] = pow(sd_random_uniform(&self->random, 0.1, 1), 3);
        for (size_t bin = 0; bin < BINS; bin++) {
            for (int m = 0; m < size; m++)
                self->mixing[bin][m * size + n] =
                    cexp(I * 0.01 * (double)bin * m * (n - 1.3)) +
                    0.4 * cexp(I * sd_random_uniform(&self->random, 0, 2 * M_PI));
            for (int j = 0; j < FRAMES; j++) {
                double real = sd_random_normal(&self->random);
                sd_complex value = levels[j] * (real + I * sd_random_normal(&self->random));
                sd_variances_row(&self->truth, n, bin)[j] = (float)(levels[j] * levels[j]);
                for (int m = 0; m < size; m++) {
                    float *row = sd_spectrogram_row(&x, bin, m);
                    row[j] += (float)creal(self->mixing[bin][m * size + n] * value);
                    row[x.stride + j] += (float)cimag(self->mixing[bin][m * size + n] * value);
                }
            }
        }
    }
    sd_demixer_init(&self->demixer, &x, nullptr, &self->arena);
}

/* From `first` to `end`, output n gives source n + turn. */
static void set_rotated(problem *self, size_t first, size_t end, int turn)
{
    int size = self->size;
    for (size_t bin = first; bin < SD_MIN(end, BINS); bin++) {
        sd_complex inverse[SD_MATRIX_SIZE], w[SD_MATRIX_SIZE];
        sd_matrix_invert(size, self->mixing[bin], inverse);
        for (int i = 0; i < size * size; i++)
            w[i] = inverse[(i + turn * size) % (size * size)];
        sd_demixer_set(&self->demixer, bin, w);
    }
}

/* In how many bins the outputs are not the sources of bin `reference`, or for -1, their own. */
static int misplaced_bins(const problem *self, int reference)
{
    int size = self->size, order[BINS][MAX], wrong = 0;
    for (size_t bin = 0; bin < BINS; bin++) {
        sd_complex gains[SD_MATRIX_SIZE];
        sd_matrix_multiply(size, sd_demixer_matrix(&self->demixer, bin), self->mixing[bin], gains);
        for (int i = 0; i < size * size; i++)
            if (cabs(gains[i]) > 0.5)
                order[bin][i / size] = i % size;
    }
    for (size_t bin = 0; bin < BINS; bin++) {
        bool right = true;
        for (int n = 0; n < size; n++)
            right &= order[bin][n] == (reference < 0 ? n : order[reference][n]);
        wrong += !right;
    }
    return wrong;
}

static void check(size_t run_bins, bool guided)
{
    static problem self;
    for (int trial = 0; trial < 6; trial++) {
        self = (problem){.size = 2 + trial % 3, .random = {(uint64_t)trial}};
        make_problem(&self);
        set_rotated(&self, 0, BINS, 0);
        for (size_t first = 0, run = 0; first < BINS; first += run_bins, run++)
            if (guided || run % 3 == 1)
                set_rotated(&self, first, first + run_bins,
                            1 + (int)sd_random_below(&self.random, self.size - 1));
        assert_true(misplaced_bins(&self, -1) > BINS / 4);
        assert_true(sd_align_permutations(&self.demixer, self.size, guided ? &self.truth : nullptr,
                                          guided ? SD_GUIDE_ALONE : SD_GUIDE_HINTS));
        assert_int_equal(misplaced_bins(&self, guided ? -1 : BINS / 2), 0);
        sd_arena_free(&self.arena);
    }
}

static void single_bins_and_wide_bands_are_put_right_blindly(void **)
{
    check(1, false);
    check(20, false);
    check(171, false);
}

static void a_guide_also_says_which_output_is_which(void **)
{
    check(20, true);
}

int main()
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(single_bins_and_wide_bands_are_put_right_blindly),
        cmocka_unit_test(a_guide_also_says_which_output_is_which),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
