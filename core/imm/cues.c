#include "core/imm/cues.h"

#include "core/imm/imm_kernels.h"
#include "core/imm/views.h"

#include <lapacke.h>
#include <string.h>

typedef struct {
    const sd_imm_bands *bins;
    float *rows;    /* power in, gains out */
    float *scratch; /* two padded rows for each thread */
} peak_job;

static size_t scratch_row(const sd_imm_bands *bins)
{
    return bins->stride + sd_padded(SD_IMM_MEDIAN_WIDTH);
}

/* Through a long window a steady partial is a peak a few bins wide, which a median across
 * frequency ignores, while a wavering one is smeared and stays level with that median. */
static void suppress_peaks(void *context, size_t frame, int thread)
{
    /* Some of each peak is kept, so that a lead as steady as an organ can still be followed. */
    const float kept = 0.06F;
    const peak_job *job = context;
    size_t count = job->bins->count;
    float *row = job->rows + frame * job->bins->stride;
    float *padded = job->scratch + 2 * thread * scratch_row(job->bins);
    float *median = padded + scratch_row(job->bins);
    memcpy(padded + SD_IMM_MEDIAN_WIDTH / 2, row, count * sizeof *row);
    sd_imm_kernels()->median(padded, median, job->bins->stride);
    for (size_t bin = 0; bin < count; bin++)
        row[bin] = kept + (1 - kept) * median[bin] / (median[bin] + row[bin]);
}

stemd_status sd_imm_wavering_part(const sd_context *context, int rate, const sd_signal *mix,
                                  sd_signal *wavering)
{
    const double window_seconds = 0.4;
    size_t size = sd_fft_fast_size((size_t)(window_seconds * rate));
    sd_stft *stft = sd_stft_create(SD_WINDOW_HANN, size, size / 4, context->pool);
    if (!stft)
        return sd_out_of_memory(context->error);
    sd_arena arena = {};
    size_t frames = sd_stft_frames(stft, mix->length);
    sd_imm_bands bins = sd_imm_bands_make(stft->bins, INFINITY, &arena);
    peak_job peaks = {.bins = &bins,
                      .rows = sd_arena_buffer(&arena, frames * bins.stride),
                      .scratch = sd_arena_floats(&arena, 2 * sd_pool_threads(context->pool) *
                                                             scratch_row(&bins))};
    stemd_status status = arena.failed ? sd_out_of_memory(context->error) : STEMD_OK;
    if (status == STEMD_OK) {
        sd_imm_views whole = sd_imm_views_whole(mix);
        sd_imm_views_power(&whole, stft, &bins, 1e-20F, peaks.rows);
        sd_pool_run(context->pool, frames, suppress_peaks, &peaks);
        sd_imm_views_filter(&whole, stft, &bins, peaks.rows, wavering);
    }
    sd_arena_free(&arena);
    sd_stft_destroy(stft);
    return status;
}

enum { PROBES = 20 }; /* at each of ten harmonics, and half way to the next */

void sd_imm_lead_direction(const sd_stft *stft, int rate, const sd_signal *signal, const float *hz,
                           float *gains)
{
    int channels = signal->channels;
    double covariance[STEMD_MAX_MICROPHONES][STEMD_MAX_MICROPHONES] = {};
    size_t frames = sd_stft_frames(stft, signal->length);
    for (size_t n = 0; n < frames; n += stft->size / stft->hop) {
        float complex probes[STEMD_MAX_MICROPHONES][PROBES] = {};
        for (int c = 0; hz[n] > 0 && c < channels; c++) {
            const float complex *spectrum =
                sd_stft_frame(stft, signal->channel[c], signal->length, n, 0);
            for (int p = 0; p < PROBES; p++) {
                size_t bin = (size_t)lround((p + 2) * 0.5 * hz[n] * (double)stft->size / rate);
                probes[c][p] = bin < stft->bins ? spectrum[bin] : 0;
            }
        }
        /* What lies between the harmonics is the accompaniment, which lies under them too. */
        for (int i = 0; i < channels; i++)
            for (int j = 0; j < channels; j++)
                for (int p = 0; p < PROBES; p++)
                    covariance[i][j] +=
                        (p % 2 ? -1 : 1) * crealf(sd_times(probes[i][p], conjf(probes[j][p])));
    }
    double values[STEMD_MAX_MICROPHONES], work[3 * STEMD_MAX_MICROPHONES];
    bool solved = LAPACKE_dsyev_work(LAPACK_COL_MAJOR, 'V', 'U', channels, covariance[0],
                                     STEMD_MAX_MICROPHONES, values, work, SD_COUNT(work)) == 0;
    for (int c = 0; c < channels; c++)
        gains[c] = solved && values[channels - 1] > 0 ? (float)covariance[channels - 1][c]
                                                      : 1 / sqrtf((float)channels);
}
