/* The bleed canceller's and spatial clustering's kernels, at each CPU level. */
#include "core/dsp/signal.h"
#include "core/spatial/canceller_kernels.h"
#include "core/spatial/clustering_kernels.h"
#include "tests/support/audio_files.h"

#include <math.h>

static float complex random_point(sd_random *random)
{
    float real = (float)sd_random_normal(random);
    return real + I * (float)sd_random_normal(random);
}

/* What is left, in dB, of bleed through two taps whose phase turns by `turn` over all the frames.
 */
static double bleed_left(sd_cpu level, float memory, double turn)
{
    enum { SEGMENTS = 40, FRAMES = SEGMENTS * SD_CTF_SEGMENT, ECHO = 7 };
    sd_arena arena = {};
    sd_random random = {1};
    sd_complex_lanes *reference =
        sd_arena_alloc(&arena, SD_CTF_TAPS + FRAMES + 1, sizeof *reference);
    sd_complex_lanes *target = sd_arena_alloc(&arena, FRAMES, sizeof *target);
    sd_lanes *weights = sd_arena_alloc(&arena, FRAMES, sizeof *weights);
    reference += SD_CTF_TAPS;
    for (int j = 0; j < FRAMES; j++)
        for (int i = 0; i < SD_LANES; i++) {
            float complex now = random_point(&random);
            float complex echo = reference[j - ECHO].re[i] + I * reference[j - ECHO].im[i];
            float complex bleed = (now + 0.3F * echo) * cexpf(I * (float)(i + turn * j / FRAMES));
            reference[j].re[i] = crealf(now);
            reference[j].im[i] = cimagf(now);
            target[j].re[i] = crealf(bleed);
            target[j].im[i] = cimagf(bleed);
            weights[j].at[i] = (float)sd_random_uniform(&random, 0.5, 2);
        }
    size_t floats = (size_t)FRAMES * 2 * SD_LANES;
    double before = sd_dot((float *)target, (float *)target, floats);
    float tap_power[SD_CTF_TAPS] = {};
    bool sounding[SEGMENTS];
    for (int segment = 0; segment < SEGMENTS; segment++)
        sounding[segment] = true;
    sd_ctf_fit fit = {.segments = SEGMENTS,
                      .target = target,
                      .reference = reference,
                      .weights = weights,
                      .sounding = sounding,
                      .memory = memory,
                      .tap_power = tap_power,
                      .scratch = sd_arena_buffer(
                          &arena, (size_t)SEGMENTS * (SD_CTF_TERMS + SD_CTF_TAPS) * 2 * SD_LANES)};
    for (int tap = 0; tap < SD_CTF_TAPS; tap++)
        fit.precision[tap] = 1e-3F;
    sd_canceller_kernels_at(level)->cancel(&fit);
    double after = sd_dot((float *)target, (float *)target, floats);
    sd_arena_free(&arena);
    return 10 * log10(after / before);
}

static void a_varying_filter_follows_what_a_fixed_one_cannot(void **)
{
    double plain = bleed_left(SD_CPU_PLAIN, 0.55F, 4);
    assert_true(plain < -18);
    for (sd_cpu level = 0; level <= sd_cpu_level(); level++) {
        assert_true(bleed_left(level, 1, 0) < -60);
        assert_true(bleed_left(level, 1, 4) > -3);
        assert_float_equal(bleed_left(level, 0.55F, 4), plain, 0.01);
    }
}

enum { FRAMES = 75, STRIDE = 80, SOURCES = 3, MAX = STEMD_MAX_MICROPHONES };

/* Ito's densities, 1 / (det B (z^H B^-1 z)^channels), times the priors. */
static double plain_density(const sd_cluster_bin *bin, int n, int j)
{
    int size = bin->shape->channels;
    double form = 0, share = bin->lower_share;
    for (int row = 0; row < size; row++) {
        sd_complex white = 0;
        for (int c = 0; c <= row; c++)
            white += bin->whiteners[(n * size + row) * size + c] *
                     (bin->z[2 * c * STRIDE + j] + I * bin->z[(2 * c + 1) * STRIDE + j]);
        form += sd_norm(white);
    }
    return (share * bin->lower[n * STRIDE + j] + (1 - share) * bin->upper[n * STRIDE + j]) /
           (bin->determinants[n] * pow(form, size));
}

static void check_e_step(sd_cpu level, int size)
{
    sd_arena arena = {};
    sd_random random = {2};
    float *valid = sd_arena_floats(&arena, STRIDE), *power = sd_arena_floats(&arena, STRIDE),
          *z = sd_arena_floats(&arena, 2 * MAX * STRIDE),
          *priors = sd_arena_floats(&arena, 2 * SOURCES * STRIDE);
    for (int j = 0; j < FRAMES; j++) {
        valid[j] = 1;
        for (int row = 0; row < 2 * size; row++)
            z[row * STRIDE + j] = (float)sd_random_normal(&random);
    }
    for (int i = 0; i < 2 * SOURCES * STRIDE; i++)
        priors[i] = (float)sd_random_uniform(&random, 0.1, 0.5);
    sd_complex whiteners[SOURCES * SD_MATRIX_SIZE] = {}, scatter[SOURCES * SD_MATRIX_SIZE];
    for (int i = 0; i < SOURCES * size * size; i++)
        if (i % size <= i / size % size)
            whiteners[i] = i % size == i / size % size ? 1 : 0.3 * random_point(&random);
    sd_bin_shape shape = {.channels = size, .frames = FRAMES, .stride = STRIDE, .valid = valid};
    sd_cluster_bin bin = {.shape = &shape,
                          .sources = SOURCES,
                          .z = z,
                          .weights = valid,
                          .lower = priors,
                          .upper = priors + SOURCES * STRIDE,
                          .lower_share = 0.3F,
                          .whiteners = whiteners,
                          .determinants = (const double[]){0.5, 1, 2},
                          .posteriors = sd_arena_floats(&arena, SOURCES * STRIDE),
                          .lower_counts = sd_arena_floats(&arena, SOURCES * STRIDE),
                          .upper_counts = sd_arena_floats(&arena, SOURCES * STRIDE),
                          .scatter = scatter,
                          .scratch = sd_arena_floats(&arena, (2 * MAX + SOURCES) * STRIDE)};
    sd_clustering_kernels_at(level)->normalise(&shape, z, power);
    double cost = sd_clustering_kernels_at(level)->expect(&bin), expected = 0;
    for (int j = 0; j < FRAMES; j++) {
        double total = 0;
        for (int n = 0; n < SOURCES; n++)
            total += plain_density(&bin, n, j);
        expected -= log(total);
        for (int n = 0, at = j; n < SOURCES; n++, at += STRIDE) {
            assert_float_equal(bin.posteriors[at], plain_density(&bin, n, j) / total, 1e-3);
            assert_float_equal(bin.lower_counts[at] + bin.upper_counts[at], bin.posteriors[at],
                               1e-3);
        }
    }
    assert_float_equal(cost, expected, 0.1);
    sd_arena_free(&arena);
}

static void the_e_step_follows_the_equations(void **)
{
    for (sd_cpu level = 0; level <= sd_cpu_level(); level++)
        for (int size = 2; size <= MAX; size++)
            check_e_step(level, size);
}

static void a_quantile_has_its_share_below_it(void **)
{
    sd_random random = {3};
    for (int trial = 0; trial < 200; trial++) {
        float values[100];
        size_t count = 1 + sd_random_below(&random, SD_COUNT(values)), below = 0, up_to = 0;
        for (size_t i = 0; i < count; i++)
            values[i] = (float)sd_random_below(&random, 1 + trial);
        double share = sd_random_uniform(&random, 0, 1);
        float quantile = sd_quantile(values, count, share);
        for (size_t i = 0; i < count; i++) {
            below += values[i] < quantile;
            up_to += values[i] <= quantile;
        }
        assert_in_range((size_t)(share * (double)count), below, up_to);
    }
}

int main()
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_varying_filter_follows_what_a_fixed_one_cannot),
        cmocka_unit_test(the_e_step_follows_the_equations),
        cmocka_unit_test(a_quantile_has_its_share_below_it),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
