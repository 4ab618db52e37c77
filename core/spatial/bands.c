#include "core/spatial/bands.h"

#include "core/kernels/kernels.h"
#include "core/spatial/permutation.h"

#include <math.h>
#include <string.h>

enum {
    LOW_RATE = 16000,
    LEAST_SPLIT_RATE = 20000, /* below this the split costs more than it saves */
    NARROW_SIZE = 5120,       /* 320 ms, a quick FFT size at every common rate */
    LOW_BINS = 2500,          /* the last few below the narrow Nyquist frequency are not faithful */
    GUIDE_BINS = 960, /* the top 3 kHz of the low band, whose activity the high one shares */
};
/* Of a source's mean activity, so that a pause does not get all the weight. */
static const float ACTIVITY_FLOOR = 1e-4F;

sd_band_split sd_band_split_at(int rate)
{
    if (rate < LEAST_SPLIT_RATE)
        return (sd_band_split){.low_rate = rate};
    size_t size = sd_fft_fast_size((size_t)rate * NARROW_SIZE / LOW_RATE);
    return (sd_band_split){.low_rate = (int)lround((double)rate * NARROW_SIZE / (double)size),
                           .wide_size = size};
}

void sd_bands_free(sd_bands *bands)
{
    sd_stft_destroy(bands->wide);
    sd_stft_destroy(bands->narrow);
    sd_arena_free(&bands->arena);
    *bands = (sd_bands){};
}

/* A view of bins [first, end). */
static sd_spectrogram some_bins(sd_spectrogram all, size_t first, size_t end)
{
    all.data = sd_spectrogram_row(&all, first, 0);
    all.bins = end - first;
    return all;
}

stemd_status sd_bands_split(sd_bands *bands, const sd_context *context, const sd_band_split *split,
                            const sd_signal *mix, sd_signal *low)
{
    size_t size = split->wide_size;
    assert(size > NARROW_SIZE);
    bands->wide = sd_stft_create(SD_WINDOW_SINE, size, size / 2, context->pool);
    bands->narrow = sd_stft_create(SD_WINDOW_SINE, NARROW_SIZE, NARROW_SIZE / 2, context->pool);
    if (!bands->wide || !bands->narrow)
        return sd_out_of_memory(context->error);
    bands->spectra = sd_spectrogram_alloc(&bands->arena, bands->wide->bins,
                                          sd_stft_frames(bands->wide, mix->length), mix->channels);
    *low = sd_signal_buffer(&bands->arena, mix->channels,
                            (mix->length * NARROW_SIZE + size - 1) / size);
    if (bands->arena.failed)
        return sd_out_of_memory(context->error);
    sd_stft_forward(bands->wide, mix, &bands->spectra);
    sd_spectrogram low_bins = some_bins(bands->spectra, 0, NARROW_SIZE / 2);
    sd_stft_inverse(bands->narrow, &low_bins, low);
    return STEMD_OK;
}

/* Gives every high bin each source's power just below the split. */
static void follow_low_band(const sd_bands *bands, const sd_signal *low_images, sd_spectrogram low,
                            sd_variances *variances)
{
    size_t stride = low.stride;
    for (int n = 0; n < variances->sources; n++) {
        float *activity = sd_variances_row(variances, n, 0);
        memset(activity, 0, stride * sizeof *activity);
        sd_stft_forward(bands->narrow, &low_images[n], &low);
        for (const float *row = sd_spectrogram_row(&low, LOW_BINS - GUIDE_BINS, 0);
             row < sd_spectrogram_row(&low, LOW_BINS, 0); row += stride)
            sd_kernels()->multiply_add(activity, row, row, stride);
        for (size_t bin = 1; bin < variances->bins; bin++)
            memcpy(sd_variances_row(variances, n, bin), activity, stride * sizeof *activity);
    }
    sd_variances_raise(variances, ACTIVITY_FLOOR);
}

stemd_status sd_bands_join(sd_bands *bands, const sd_context *context, const sd_signal *mix,
                           const sd_signal *low_images, int sources, int iterations,
                           sd_signal *images)
{
    const sd_spectrogram *wide = &bands->spectra;
    sd_arena *arena = &bands->arena;
    sd_spectrogram x = some_bins(*wide, LOW_BINS, wide->bins);
    /* The last of a complete set of images is what the others leave. A lone one can be made in
     * place. */
    int synthesised = sources - (sources == wide->channels);
    sd_spectrogram image =
        synthesised == 1 ? *wide
                         : sd_spectrogram_alloc(arena, wide->bins, wide->frames, wide->channels);
    sd_variances variances = sd_variances_alloc(&x, sources, context->pool, arena);
    sd_demixer demixer;
    sd_demixer_init(&demixer, &x, context->pool, arena);
    if (arena->failed)
        return sd_out_of_memory(context->error);
    sd_spectrogram low = some_bins(image, 0, LOW_BINS),
                   high = some_bins(image, LOW_BINS, image.bins);

    follow_low_band(bands, low_images, low, &variances);
    sd_given_model model = sd_given_model_of(&variances, 2);
    if (sources < wide->channels)
        sd_demixer_start_from_components(&demixer);
    SD_TRY(sd_demixer_iterate(&demixer, context, &model.base, iterations));
    if (!sd_align_permutations(&demixer, sources, &variances, SD_GUIDE_ALONE))
        return sd_out_of_memory(context->error);

    for (int n = 0; n < synthesised; n++) {
        SD_TRY(sd_check_cancelled(context));
        sd_stft_forward(bands->narrow, &low_images[n], &low);
        sd_demixer_image(&demixer, n, &high);
        sd_stft_inverse(bands->wide, &image, &images[n]);
    }
    if (synthesised < sources)
        sd_signal_remainder(context->pool, &images[synthesised], mix, images, synthesised);
    sd_bands_free(bands);
    return STEMD_OK;
}
