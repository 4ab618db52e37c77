/* The tiled fit against the published updates, written as plain loops in double precision. */
#include "core/imm/fit.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include <cmocka.h>

enum { N = 150, F = 21, U = 6, P = 6, K = 2, R = 3, MAX_C = 3, ITERATIONS = 2 };
static const double LEAST = 1e-4;

/* Row U of W0 is the unvoiced atom. Without smoothing WΓ is the identity, and HΓ is F wide. */
typedef struct {
    int channels, bumps;
    double power[MAX_C][N][F], w0[U + 1][F], wg[F][F];
    double h0[N][U + 1], hphi[N][K], hg[K][F], hm[N][R], wm[R][F], alpha[MAX_C], beta[MAX_C][R];
    double source[N][F], wphi[K][F], filter[N][F], d[MAX_C][N][F];
} plain;

/* Rebuilds D, and returns the cost. */
static double rebuild(plain *m)
{
    double cost = 0;
    for (int i = 0; i < K * F; i++) {
        m->wphi[i / F][i % F] = 0;
        for (int p = 0; p < m->bumps; p++)
            m->wphi[i / F][i % F] += m->hg[i / F][p] * m->wg[p][i % F];
    }
    for (int n = 0, f = 0; n < N; f = (f + 1) % F, n += !f) {
        m->source[n][f] = m->filter[n][f] = 0;
        for (int u = 0; u < U + 1; u++)
            m->source[n][f] += m->h0[n][u] * m->w0[u][f];
        for (int k = 0; k < K; k++)
            m->filter[n][f] += m->hphi[n][k] * m->wphi[k][f];
        for (int c = 0; c < m->channels; c++) {
            double d = LEAST + pow(m->alpha[c], 2) * m->source[n][f] * m->filter[n][f];
            for (int r = 0; r < R; r++)
                d += m->hm[n][r] * pow(m->beta[c][r], 2) * m->wm[r][f];
            m->d[c][n][f] = d;
            cost += m->power[c][n][f] / d - log(m->power[c][n][f] / d) - 1;
        }
    }
    return cost;
}

typedef struct {
    double upper[N][F], lower[N][F]; /* large enough for any parameter */
    int c, n, f;
    const plain *model;
} gradient;

/* Adds one point's terms for element (i, j), on which D has that slope. */
static void add(gradient *g, int i, int j, double slope)
{
    double d = g->model->d[g->c][g->n][g->f];
    g->upper[i][j] += slope * g->model->power[g->c][g->n][g->f] / (d * d);
    g->lower[i][j] += slope / d;
}

static void add_point(gradient *g, unsigned parameter)
{
    const plain *m = g->model;
    int c = g->c, n = g->n, f = g->f;
    double alpha2 = pow(m->alpha[c], 2);
    for (int u = 0; u < U + 1 && parameter == SD_IMM_PITCH_GAINS; u++)
        add(g, n, u, alpha2 * m->w0[u][f] * m->filter[n][f]);
    for (int k = 0; k < K && parameter == SD_IMM_FILTER_GAINS; k++)
        add(g, n, k, alpha2 * m->wphi[k][f] * m->source[n][f]);
    for (int k = 0; k < K && parameter == SD_IMM_FILTER_SHAPES; k++)
        for (int p = 0; p < m->bumps; p++)
            add(g, k, p, alpha2 * m->hphi[n][k] * m->wg[p][f] * m->source[n][f]);
    for (int r = 0; r < R && parameter == SD_IMM_BACKING_GAINS; r++)
        add(g, n, r, pow(m->beta[c][r], 2) * m->wm[r][f]);
    for (int r = 0; r < R && parameter == SD_IMM_BACKING_SPECTRA; r++)
        add(g, r, f, pow(m->beta[c][r], 2) * m->hm[n][r]);
    for (int r = 0; r < R && parameter == SD_IMM_BACKING_PAN; r++)
        add(g, c, r, m->hm[n][r] * m->wm[r][f]);
    if (parameter == SD_IMM_LEAD_PAN)
        add(g, c, 0, m->source[n][f] * m->filter[n][f]);
}

/* Uses the D of the last rebuild. Normalising changes no D, so it is left out. */
static void update(plain *m, unsigned parameter)
{
    static gradient g;
    g = (gradient){.model = m};
    for (g.c = 0; g.c < m->channels; g.c++)
        for (g.n = 0; g.n < N; g.n++)
            for (g.f = 0; g.f < F; g.f++)
                add_point(&g, parameter);
    /* In the order of the parameters' bits. */
    void *values[] = {m->h0, m->hphi, m->hm, m->hg, m->wm, m->alpha, m->beta};
    static const int widths[] = {U + 1, K, R, F, F, 1, R};
    int which = __builtin_ctz(parameter);
    double exponent = parameter & (SD_IMM_LEAD_PAN | SD_IMM_BACKING_PAN) ? 0.1 : 1;
    for (int i = 0; i < N; i++)
        for (int j = 0; j < widths[which]; j++)
            if (g.lower[i][j] > 0)
                ((double *)values[which])[i * widths[which] + j] *=
                    pow(g.upper[i][j] / g.lower[i][j], exponent);
}

static void widen(void *to, int to_width, const float *from, size_t stride, int rows, int columns)
{
    for (int i = 0; i < rows; i++)
        for (int j = 0; j < columns; j++)
            ((double *)to)[i * to_width + j] = from[i * stride + j];
}

static void copy_model(const sd_imm_model *model, plain *m)
{
    const sd_imm_design *design = model->design;
    size_t stride = design->bands.stride;
    *m = (plain){.channels = model->channels, .bumps = design->bump_spectra ? P : F};
    widen(m->power, F, model->power, stride, model->channels * N, F);
    widen(m->w0, F, design->source_spectra, stride, U + 1, F);
    widen(m->hphi, K, model->filter_gains, K, N, K);
    widen(m->hm, R, model->backing_gains, R, N, R);
    widen(m->wm, F, model->backing_spectra, stride, R, F);
    if (design->bump_spectra) {
        widen(m->wg, F, design->bump_spectra, stride, P, F);
        widen(m->hg, F, model->bump_gains, P, K, P);
    } else {
        widen(m->hg, F, model->filter_spectra, stride, K, F);
        for (int f = 0; f < F; f++)
            m->wg[f][f] = 1;
    }
    for (int n = 0; n < N; n++) {
        int first = model->first_atom ? model->first_atom[n] : 0;
        for (int k = 0; k < model->width && first != SD_IMM_SILENT; k++)
            m->h0[n][first + k] = model->pitch_gains[n * model->width + k];
        m->h0[n][U] = model->unvoiced_gains[n];
    }
    for (int c = 0; c < model->channels; c++) {
        m->alpha[c] = sqrtf(model->lead_pan[c]);
        for (int r = 0; r < R; r++)
            m->beta[c][r] = sqrtf(model->backing_pan[c * R + r]);
    }
}

static void fill_rows(float *rows, int count, size_t stride, double least, sd_random *random)
{
    for (size_t i = 0; i < count * stride; i++)
        rows[i] = (float)(least + (i % stride < F ? exp(sd_random_normal(random)) : 0));
}

static void check_fit(int channels, bool smooth, const unsigned *steps, unsigned frozen)
{
    sd_arena arena = {};
    sd_random random = {channels};
    sd_imm_design design = {.bands = sd_imm_bands_make(F, INFINITY, &arena),
                            .scale = {.lowest = 100, .steps = 1, .count = U},
                            .bumps = P,
                            .filters = K,
                            .bases = R,
                            .reach = 1,
                            .least = (float)LEAST};
    size_t stride = design.bands.stride;
    float *spectra = sd_arena_floats(&arena, (U + 1) * stride);
    fill_rows(spectra, U + 1, stride, 0, &random);
    design.source_spectra = spectra;
    design.unvoiced_spectrum = spectra + U * stride;
    design.bump_spectra = smooth ? sd_imm_bump_spectra(P, &design.bands, &arena) : nullptr;
    sd_imm_model model = sd_imm_model_alloc(&design, N, channels, channels == 1, &arena);
    fill_rows(model.power, channels * N, stride, LEAST, &random);
    if (model.first_atom) {
        int melody[N];
        for (int n = 0; n < N; n++) {
            melody[n] = n % (U + 1) + SD_IMM_SILENT;
            model.unvoiced_gains[n] = (float)(n % 2);
        }
        sd_imm_model_follow(&model, melody);
    }
    sd_imm_model_draw_lead(&model, 0, &random);
    sd_imm_model_draw_backing(&model, 0, &random);
    static plain expected;
    copy_model(&model, &expected);

    static stemd_result result;
    stemd_error error;
    result = (stemd_result){};
    sd_report report = {.runtime = &(stemd_runtime){}, .result = &result, .stage = "fit"};
    sd_context context = {.pool = sd_pool_create(2), .error = &error, .report = &report};
    sd_imm_round round = {
        .steps = steps, .frozen = frozen, .pan_exponent = 0.2F, .iterations = ITERATIONS};
    assert_int_equal(sd_imm_fit(&context, &model, &round), STEMD_OK);
    assert_int_equal(sd_imm_wiener_gains(&context, &model, nullptr), STEMD_OK);
    assert_int_equal(result.cost_count, ITERATIONS);

    frozen |= channels == 1 ? SD_IMM_LEAD_PAN | SD_IMM_BACKING_PAN : 0;
    for (int i = 0; i < ITERATIONS; i++) {
        for (const unsigned *step = steps; *step; step++) {
            rebuild(&expected);
            for (unsigned rest = *step & ~frozen; rest; rest &= rest - 1)
                update(&expected, rest & -rest);
        }
        assert_float_equal(result.costs[i].cost / rebuild(&expected), 1, 1e-5);
    }
    for (int i = 0; i < channels * N * F; i++) {
        int c = i / F / N, n = i / F % N, f = i % F;
        double lead = pow(expected.alpha[c], 2) * expected.source[n][f] * expected.filter[n][f];
        assert_float_equal(model.power[i / F * stride + f], lead / expected.d[c][n][f], 1e-5);
    }
    free(result.costs);
    sd_pool_destroy(context.pool);
    sd_arena_free(&arena);
}

static const unsigned published[] = {
    SD_IMM_PITCH_GAINS,     SD_IMM_FILTER_GAINS, SD_IMM_BACKING_GAINS, SD_IMM_FILTER_SHAPES,
    SD_IMM_BACKING_SPECTRA, SD_IMM_LEAD_PAN,     SD_IMM_BACKING_PAN,   0};

static void mono_with_every_atom_free(void **)
{
    check_fit(1, true, published, 0);
}

static void stereo_held_to_a_melody(void **)
{
    check_fit(2, true, published, 0);
    check_fit(2, true, published, SD_IMM_FILTER_SHAPES);
}

static void paired_steps_and_filters_of_any_shape(void **)
{
    static const unsigned paired[] = {
        SD_IMM_PITCH_GAINS | SD_IMM_BACKING_GAINS, SD_IMM_FILTER_GAINS | SD_IMM_BACKING_SPECTRA,
        SD_IMM_FILTER_SHAPES | SD_IMM_BACKING_PAN, SD_IMM_LEAD_PAN, 0};
    check_fit(3, false, paired, 0);
}

int main()
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(mono_with_every_atom_free),
        cmocka_unit_test(stereo_held_to_a_melody),
        cmocka_unit_test(paired_steps_and_filters_of_any_shape),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
