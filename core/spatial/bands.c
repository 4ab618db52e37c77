#include "core/spatial/bands.h"

#include "core/kernels/kernels.h"
#include "core/spatial/order.h"

#include <math.h>
#include <string.h>

enum {
    NARROW_SIZE = 5120, /* 320 ms, a quick FFT size at every common rate */
    LOW_BINS = 2500,    /* the last few below the narrow Nyquist frequency are not faithful */
    GUIDE_BINS = 960,   /* the top of the low band, whose activity the high band shares */
    HIGH_ITERATIONS = 6,
};

stemd_status sd_bands_init(sd_bands *bands, sd_job *job, bool whole)
{
    *bands = (sd_bands){.low_rate = job->rate};
    if (whole || job->rate < 20000)
        return STEMD_OK;
    size_t size = sd_fft_fast_size((size_t)job->rate * NARROW_SIZE / 16000);
    bands->low_rate = (int)lround((double)job->rate * NARROW_SIZE / (double)size);
    bands->wide = sd_stft_create(SD_WINDOW_SINE, size, size / 2, job->pool);
    bands->narrow = sd_stft_create(SD_WINDOW_SINE, NARROW_SIZE, NARROW_SIZE / 2, job->pool);
    return bands->wide && bands->narrow ? STEMD_OK : sd_out_of_memory(job->error);
}

void sd_bands_free(sd_bands *bands)
{
    sd_stft_destroy(bands->wide);
    sd_stft_destroy(bands->narrow);
    bands->wide = bands->narrow = NULL;
}

/* A view of bins [first, end). */
static sd_spectrogram some_bins(sd_spectrogram all, size_t first, size_t end)
{
    all.data = sd_spectrogram_row(&all, first, 0);
    all.bins = end - first;
    return all;
}

stemd_status sd_bands_split(const sd_bands *bands, sd_job *job, const sd_signal *mix,
                            sd_split *split, sd_arena *arena)
{
    SD_TRY(sd_job_advance(job, "stft", 0.01));
    if (!bands->wide) {
        split->low = *mix;
        return STEMD_OK;
    }
    size_t length = (mix->length * NARROW_SIZE + bands->wide->size - 1) / bands->wide->size;
    split->wide = sd_spectrogram_alloc(arena, bands->wide->bins,
                                       sd_stft_frames(bands->wide, mix->length), mix->channels);
    split->low = sd_signal_buffer(arena, mix->channels, length);
    if (arena->failed)
        return sd_out_of_memory(job->error);
    sd_stft_forward(bands->wide, mix, &split->wide);
    sd_spectrogram low = some_bins(split->wide, 0, NARROW_SIZE / 2);
    sd_stft_inverse(bands->narrow, &low, &split->low);
    return STEMD_OK;
}

/* Gives every high bin each source's power just below the split. */
static void follow_low_band(const sd_bands *bands, const sd_split *split, sd_spectrogram low,
                            sd_variances *variances)
{
    size_t stride = low.stride;
    for (int n = 0; n < variances->sources; n++) {
        float *activity = sd_variances_row(variances, n, 0);
        memset(activity, 0, stride * sizeof *activity);
        sd_stft_forward(bands->narrow, &split->images[n], &low);
        for (const float *row = sd_spectrogram_row(&low, LOW_BINS - GUIDE_BINS, 0);
             row < sd_spectrogram_row(&low, LOW_BINS, 0); row += stride)
            sd_kernels()->multiply_add(activity, row, row, stride);
        for (size_t bin = 1; bin < variances->bins; bin++)
            memcpy(sd_variances_row(variances, n, bin), activity, stride * sizeof *activity);
    }
    sd_variances_raise(variances, 1e-4F);
}

static stemd_status join(const sd_bands *bands, sd_job *job, const sd_signal *mix,
                         const sd_split *split, int sources, sd_signal *images, sd_arena *arena)
{
    const sd_spectrogram *wide = &split->wide;
    sd_spectrogram x = some_bins(*wide, LOW_BINS, wide->bins);
    /* The last of a complete set of images is what the others leave. A lone one can be made in
     * place. */
    int synthesised = sources - (sources == wide->channels);
    sd_spectrogram image =
        synthesised == 1 ? *wide
                         : sd_spectrogram_alloc(arena, wide->bins, wide->frames, wide->channels);
    sd_variances variances = sd_variances_alloc(&x, sources, job->pool, arena);
    sd_demixer demixer;
    sd_demixer_init(&demixer, &x, job->pool, arena);
    if (arena->failed)
        return sd_out_of_memory(job->error);
    sd_spectrogram low = some_bins(image, 0, LOW_BINS),
                   high = some_bins(image, LOW_BINS, image.bins);

    follow_low_band(bands, split, low, &variances);
    sd_given_model model = sd_given_model_of(&variances, 2);
    if (sources < wide->channels)
        sd_demixer_start_from_components(&demixer);
    SD_TRY(sd_demixer_iterate(&demixer, &model.base, HIGH_ITERATIONS, job, 0.02));
    if (!sd_order_bins(&demixer, sources, &variances, SD_GUIDE_ALONE))
        return sd_out_of_memory(job->error);

    for (int n = 0; n < synthesised; n++) {
        SD_TRY(sd_job_advance(job, "synthesis", 0.005));
        sd_stft_forward(bands->narrow, &split->images[n], &low);
        sd_demixer_image(&demixer, n, &high);
        sd_stft_inverse(bands->wide, &image, &images[n]);
    }
    if (synthesised < sources)
        sd_signal_remainder(job->pool, &images[synthesised], mix, images, synthesised);
    return STEMD_OK;
}

stemd_status sd_bands_join(const sd_bands *bands, sd_job *job, const sd_signal *mix,
                           const sd_split *split, int sources, sd_signal *images, sd_arena *arena)
{
    if (!bands->wide) {
        memcpy(images, split->images, sizeof split->images);
        return STEMD_OK;
    }
    SD_TRY(sd_job_images(job, mix, images, arena));
    sd_arena passing = {0};
    stemd_status status = join(bands, job, mix, split, sources, images, &passing);
    sd_arena_free(&passing);
    return status;
}
