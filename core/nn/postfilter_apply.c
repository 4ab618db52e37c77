/* Runs the post-filter on a block, and makes signals of its gains. */
#include "core/nn/postfilter.h"

#include <math.h>

enum { BANDS = SD_POSTFILTER_BANDS };

/* No band comes out over 6 dB louder than it went in, so silence stays silent. */
static const float MOST_POWER_GAIN = 4;
/* The mean power of room tone, over the low quantile that measures it. */
static const float TONE_OVER_FLOOR = 1.5F;
/* Demixing may have raised the tone, so even a post-filter that is reined in may change so much of
 * that quantile. */
static const float TONE_CHANGE = 0.1F;

typedef struct {
    const sd_model *model;
    const sd_stft *stft;
    const sd_candidates *sources;
    int count;
    bool tracks;
    float most_change;
    sd_band_statistics statistics[STEMD_MAX_SOURCES];
    sd_gains *gains[STEMD_MAX_SOURCES]; /* frames x bands */
    sd_pass *passes;                    /* for each thread */
    float complex *spectra;             /* two for each thread */
    size_t tiles;
    int source, channel;
} filter;

/* Bleed is turned down as far as the room tone and no further, or the tone would pump. A blend that
 * has lost some of the tone moves towards the second estimate, which is linear and so has it. */
static sd_gains keep_tone(const sd_band_statistics *source, size_t frame, size_t band,
                          sd_gains gains)
{
    float blend = 1e-30F, second = 0;
    size_t first = frame - SD_MIN(frame, 1), end = SD_MIN(frame + 2, source->frames);
    for (size_t near = first; near < end; near++)
        blend += sd_blend_power(sd_band_products(source, near), band, gains.a, gains.b);
    float tone = TONE_OVER_FLOOR * source->floor[band] * (float)(end - first);
    if (blend >= tone)
        return (sd_gains){.g = SD_MAX(gains.g, sqrtf(tone / blend)), .a = gains.a, .b = gains.b};
    for (size_t near = first; near < end; near++)
        second += sd_blend_power(sd_band_products(source, near), band, 0, 1);
    float kept =
        second <= tone ? 0 : (sqrtf(second) - sqrtf(tone)) / (sqrtf(second) - sqrtf(blend));
    return (sd_gains){.g = 1, .a = kept * gains.a, .b = 1 + kept * (gains.b - 1)};
}

/* Draws the output towards the first estimate, x - u, until their difference has at most the power
 * `most`. */
static sd_gains limit_change(const sd_band_row *products, size_t band, sd_gains gains, float most)
{
    float x = gains.g - 1, u = gains.g * gains.a - 1, v = gains.g * gains.b;
    float change = x * (x * products[SD_XX][band] -
                        2 * (u * products[SD_XU][band] + v * products[SD_XV][band])) +
                   u * (u * products[SD_UU][band] + 2 * v * products[SD_UV][band]) +
                   v * v * products[SD_VV][band];
    if (change <= most)
        return gains;
    float share = sqrtf(most / change), g = fmaxf(1 + share * x, 1e-6F);
    return (sd_gains){.g = g, .a = (1 + share * u) / g, .b = share * v / g};
}

static void run_tile(void *context, size_t index, int thread)
{
    const filter *run = context;
    const sd_band_statistics *source = &run->statistics[run->source];
    sd_tile_span tile = sd_tile_span_of(source->frames, index, run->tiles);
    sd_pass *pass = &run->passes[thread];
    sd_postfilter_features(source, tile.from, tile.frames, pass->value[0]);
    const float *output =
        sd_graph_forward(run->model->graphs, run->model->weights, pass, tile.frames);
    for (size_t frame = tile.first; frame < tile.end; frame++)
        for (size_t band = 0; band < BANDS; band++) {
            const sd_band_row *products = sd_band_products(source, frame);
            sd_gains gains = sd_postfilter_gains(output + ((frame - tile.from) * BANDS + band) *
                                                              SD_POSTFILTER_OUTPUTS);
            if (run->tracks)
                gains = keep_tone(source, frame, band, gains);
            float power = sd_blend_power(products, band, gains.a, gains.b) + 1e-30F;
            gains.g = fminf(gains.g, sqrtf(MOST_POWER_GAIN * products[SD_XX][band] / power));
            if (run->most_change)
                gains = limit_change(products, band, gains,
                                     run->most_change * products[SD_UU][band] +
                                         TONE_CHANGE * source->floor[band]);
            run->gains[run->source][frame * BANDS + band] = gains;
        }
}

static float output_power(const filter *run, int source, size_t frame, size_t band)
{
    sd_gains gains = run->gains[source][frame * BANDS + band];
    return gains.g * gains.g *
           sd_blend_power(sd_band_products(&run->statistics[source], frame), band, gains.a,
                          gains.b);
}

/* The top band also serves every bin above it. */
static size_t band_start(const filter *run, size_t band)
{
    return band < BANDS ? SD_MIN(run->model->band_start[band], run->stft->bins) : run->stft->bins;
}

/* What the outputs miss of the mixture goes to each in proportion to its magnitude. */
static void share_missing(const filter *run, size_t frame, const float complex *mix,
                          float complex *spectra)
{
    size_t stride = sd_padded(run->stft->bins);
    for (size_t band = 0; band < BANDS; band++) {
        float shares[STEMD_MAX_SOURCES], total = 0;
        for (int n = 0; n < run->count; n++)
            total += shares[n] = sqrtf(output_power(run, n, frame, band)) + 1e-20F;
        for (size_t k = band_start(run, band); k < band_start(run, band + 1); k++) {
            float complex missing = mix[k];
            for (int n = 0; n < run->count; n++)
                missing -= spectra[n * stride + k];
            for (int n = 0; n < run->count; n++)
                spectra[n * stride + k] += shares[n] / total * missing;
        }
    }
}

static void filter_frame(void *context, size_t frame, float complex *spectra, int thread)
{
    const filter *run = context;
    size_t stride = sd_padded(run->stft->bins), length = run->sources->mix.length;
    float complex *mix = run->spectra + 2 * thread * stride, *first = mix + stride;
    for (int n = 0; n < run->count; n++) {
        const sd_candidates *own = &run->sources[n];
        float complex *out = spectra + n * stride;
        if (n == 0 || run->tracks)
            sd_stft_analyse(run->stft, own->mix.channel[run->channel], length, frame, mix, thread);
        sd_stft_analyse(run->stft, own->first.channel[run->channel], length, frame, first, thread);
        sd_stft_analyse(run->stft, own->second.channel[run->channel], length, frame, out, thread);
        for (size_t band = 0; band < BANDS; band++) {
            sd_gains gains = run->gains[n][frame * BANDS + band];
            for (size_t k = band_start(run, band); k < band_start(run, band + 1); k++)
                out[k] = gains.g *
                         (mix[k] - gains.a * (mix[k] - first[k]) - gains.b * (mix[k] - out[k]));
        }
    }
    if (!run->tracks)
        share_missing(run, frame, mix, spectra);
}

static stemd_status apply(filter *run, const sd_context *context, const sd_signal *outputs,
                          sd_arena *arena)
{
    sd_postfilter_measure(run->model, run->stft, run->sources, run->count, run->statistics, arena);
    size_t frames = run->statistics->frames;
    run->tiles = sd_tile_count(frames);
    run->passes = sd_model_passes(run->model, context->pool, arena);
    run->spectra = (float complex *)sd_arena_buffer(arena, 4 * sd_pool_threads(context->pool) *
                                                               sd_padded(run->stft->bins));
    for (int n = 0; n < run->count; n++)
        run->gains[n] = (sd_gains *)sd_arena_buffer(arena, 3 * frames * BANDS);
    if (arena->failed)
        return sd_out_of_memory(context->error);
    for (; run->source < run->count; run->source++) {
        SD_TRY(sd_progress(context, run->source, run->count + 1));
        sd_pool_run(context->pool, run->tiles, run_tile, run);
    }
    for (; run->channel < outputs->channels; run->channel++) {
        float *channels[STEMD_MAX_SOURCES];
        for (int n = 0; n < run->count; n++)
            channels[n] = outputs[n].channel[run->channel];
        SD_TRY(sd_check_cancelled(context));
        sd_stft_synthesise(run->stft, filter_frame, run, channels, run->count, outputs->length);
    }
    return STEMD_OK;
}

stemd_status sd_postfilter_apply(const sd_context *context, const sd_model *model, int rate,
                                 const sd_candidates *sources, int count, bool tracks,
                                 float most_change, const sd_signal *outputs)
{
    sd_note_model(context, &model->info);
    sd_arena arena = {};
    sd_stft *stft = sd_model_stft(model, rate, context->pool);
    filter run = {.model = model,
                  .stft = stft,
                  .sources = sources,
                  .count = count,
                  .tracks = tracks,
                  .most_change = most_change};
    stemd_status status =
        stft ? apply(&run, context, outputs, &arena) : sd_out_of_memory(context->error);
    sd_stft_destroy(stft);
    sd_arena_free(&arena);
    return status;
}
