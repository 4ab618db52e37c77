/* What the post-filter hears and gives, in training and in use alike. */
#include "core/nn/postfilter.h"

#include "core/kernels/kernels.h"
#include "core/nn/nn_kernels.h"

#include <math.h>
#include <string.h>

enum { BANDS = SD_POSTFILTER_BANDS, FEATURES = SD_POSTFILTER_FEATURES, SIGNALS = 4 };

typedef struct {
    const sd_model *model;
    const sd_stft *stft;
    const sd_candidates *sources;
    int count;
    sd_band_statistics *statistics;
    float complex *spectra; /* SIGNALS for each thread */
} measurement;

static void measure_source(const measurement *run, int source, size_t frame, int thread)
{
    const sd_candidates *own = &run->sources[source];
    const sd_signal *signals[SIGNALS] = {&own->mix, &own->first, &own->second, &own->truth};
    const sd_band_statistics *statistics = &run->statistics[source];
    size_t bins = run->stft->bins, stride = sd_padded(bins);
    float complex *spectra = run->spectra + thread * SIGNALS * stride;
    sd_band_row *rows = statistics->rows + frame * statistics->products;
    memset(rows, 0, statistics->products * sizeof *rows);
    for (int c = 0; c < own->mix.channels; c++)
        for (size_t j = 0, row = 0; row < statistics->products; j++) {
            float complex *spectrum = spectra + j * stride;
            sd_stft_analyse(run->stft, signals[j]->channel[c], own->mix.length, frame, spectrum,
                            thread);
            if (j)
                sd_kernels()->blend((float *)spectrum, -1, (const float *)spectra, 1, 2 * bins);
            for (size_t i = 0; i <= j; i++)
                sd_model_band_sums(run->model, spectra + i * stride, spectrum, bins, rows[row++]);
        }
}

static void measure_frame(void *context, size_t frame, int thread)
{
    const measurement *run = context;
    sd_band_row powers[STEMD_MAX_SOURCES];
    for (int n = 0; n < run->count; n++) {
        measure_source(run, n, frame, thread);
        for (size_t band = 0; band < BANDS; band++)
            powers[n][band] =
                sd_blend_power(sd_band_products(&run->statistics[n], frame), band, 0, 1);
    }
    for (int n = 0; n < run->count; n++) {
        float *rival = run->statistics[n].rival[frame];
        memset(rival, 0, sizeof(sd_band_row));
        for (int other = 0; other < run->count; other++)
            for (size_t band = 0; other != n && band < BANDS; band++)
                rival[band] = SD_MAX(rival[band], powers[other][band]);
    }
}

/* Minimum statistics: the room tone is a low quantile of the power over short spans. Spans of
 * digital silence hold none. */
static void summarise(sd_band_statistics *source, float *spans)
{
    enum { SPAN_FRAMES = 5 };
    const double quantile = 0.05;
    for (size_t band = 0; band < BANDS; band++) {
        size_t count = 0;
        float total = 0, span = 0;
        for (size_t frame = 0; frame < source->frames; frame++) {
            span += sd_band_products(source, frame)[SD_XX][band];
            if (frame % SPAN_FRAMES < SPAN_FRAMES - 1)
                continue;
            total += span;
            if (span > 0)
                spans[count++] = span / SPAN_FRAMES;
            span = 0;
        }
        source->mean[band] = (total + span) / (float)source->frames;
        source->floor[band] = sd_quantile(spans, count, quantile);
    }
}

void sd_postfilter_measure(const sd_model *model, const sd_stft *stft, const sd_candidates *sources,
                           int count, sd_band_statistics *statistics, sd_arena *arena)
{
    assert(model->architecture == SD_POSTFILTER && count <= STEMD_MAX_SOURCES);
    size_t frames = sd_stft_frames(stft, sources->mix.length);
    size_t products = sources->truth.channels ? SD_PRODUCTS : SD_XE;
    for (int n = 0; n < count; n++)
        statistics[n] = (sd_band_statistics){
            .frames = frames,
            .products = products,
            .rows = (sd_band_row *)sd_arena_buffer(arena, frames * products * BANDS),
            .rival = (sd_band_row *)sd_arena_buffer(arena, frames * BANDS)};
    size_t spectra = sd_pool_threads(stft->pool) * SIGNALS * sd_padded(stft->bins);
    measurement run = {.model = model,
                       .stft = stft,
                       .sources = sources,
                       .count = count,
                       .statistics = statistics,
                       .spectra = (float complex *)sd_arena_buffer(arena, 2 * spectra)};
    float *spans = sd_arena_buffer(arena, frames);
    if (arena->failed)
        return;
    sd_pool_run(stft->pool, frames, measure_frame, &run);
    for (int n = 0; n < count; n++)
        summarise(&statistics[n], spans);
}

/* Nine ratios of power, in units of 12 dB, and the cosines of three phase differences. */
void sd_postfilter_features(const sd_band_statistics *source, size_t first, size_t frames,
                            float *input)
{
    enum { RATIOS = 9 };
    /* Powers count down to 70 dB under the mean of all bands, and 60 dB under the mixture's here.
     */
    const float least_of_mean = 1e-7F, least_of_mix = 1e-6F;
    /* These bring each ratio's usual value near zero. */
    static const float centres[RATIOS] = {1.5F, 0.5F, -1.5F, 0, 0, 0, 0, 1, 0};
    float mean = 1e-20F;
    for (size_t band = 0; band < BANDS; band++)
        mean += source->mean[band] / BANDS;
    for (size_t frame = first; frame < first + frames; frame++, input += BANDS * FEATURES) {
        const sd_band_row *p = sd_band_products(source, frame);
        sd_band_row rows[FEATURES];
        for (size_t band = 0; band < BANDS; band++) {
            float least = least_of_mean * mean + least_of_mix * p[SD_XX][band];
            float x = p[SD_XX][band] + least, u = p[SD_UU][band] + least,
                  v = p[SD_VV][band] + least;
            float xu = p[SD_XU][band], xv = p[SD_XV][band], uv = p[SD_UV][band];
            float former = SD_MAX(p[SD_XX][band] - 2 * xu + p[SD_UU][band], 0) + least;
            float latter = SD_MAX(p[SD_XX][band] - 2 * xv + p[SD_VV][band], 0) + least;
            float gap = SD_MAX(p[SD_UU][band] - 2 * uv + p[SD_VV][band], 0) + least;
            rows[0][band] = x / mean;
            rows[1][band] = x / (source->mean[band] + least);
            rows[2][band] = x / (source->floor[band] + least);
            rows[3][band] = former / x;
            rows[4][band] = latter / x;
            rows[5][band] = u / x;
            rows[6][band] = v / x;
            rows[7][band] = gap / x;
            rows[8][band] = (source->rival[frame][band] + least) / x;
            /* Each estimate against what it took from x, and the second against the gap. */
            rows[9][band] = (xu - p[SD_UU][band]) / (sqrtf(former) * sqrtf(u));
            rows[10][band] = (xv - p[SD_VV][band]) / (sqrtf(latter) * sqrtf(v));
            rows[11][band] = (xv - xu + uv - p[SD_VV][band]) / (sqrtf(latter) * sqrtf(gap));
        }
        sd_nn_kernels()->log2((float *)rows, RATIOS * BANDS);
        for (size_t band = 0; band < BANDS; band++)
            for (int i = 0; i < FEATURES; i++)
                input[band * FEATURES + i] =
                    i < RATIOS ? 0.25F * rows[i][band] + centres[i] : rows[i][band];
    }
}

static float gate(float output)
{
    return 1 / (1 + expf(SD_MIN(-2 * output - 1, 40)));
}

/* A second gate scales both corrections, so that a clean track can be kept exactly. */
sd_gains sd_postfilter_gains(const float *output)
{
    float share = gate(output[3]);
    return (sd_gains){
        .g = gate(output[0]), .a = share * output[1], .b = share * (1 + output[2] - output[1])};
}

void sd_postfilter_gains_backward(const float *output, sd_gains gains, sd_gains gradient,
                                  float *output_gradient)
{
    float share = gate(output[3]);
    output_gradient[0] = 2 * gains.g * (1 - gains.g) * gradient.g;
    output_gradient[1] = share * (gradient.a - gradient.b);
    output_gradient[2] = share * gradient.b;
    output_gradient[3] = 2 * (1 - share) * (gains.a * gradient.a + gains.b * gradient.b);
}
