#include "core/scene/tracks.h"

#include "core/base/assignment.h"
#include "core/kernels/kernels.h"
#include "core/source/flat.h"
#include "core/spatial/permutation.h"

#include <math.h>
#include <string.h>

enum { MAX = STEMD_MAX_CHANNELS, WINDOW_MS = 128, TOP_HZ = 10000, ITERATIONS = 12 };
enum { PEAK_FRAMES = 6 }; /* a peak is what so many frames reach: 0.4 s, more than a knock */

/* A channel's dominance is by how many dB its source peaks above all others there. The mean over
 * channels is the isolation: about 0 for an array, 15 at a table and 30 on a drum kit. A channel
 * has a source if its dominance is within SLACK of that, and in any case from ALWAYS and never
 * under NEVER. */
static const double SLACK_DB = 14, ALWAYS_DB = 6, NEVER_DB = -9, CLOSE_ISOLATION_DB = 5;

typedef struct {
    int size;
    size_t stride;
    float *energy; /* output x channel x frames */
    float *row;
} envelopes;

static float *envelope(const envelopes *all, int output, int channel)
{
    return all->energy + (output * all->size + channel) * all->stride;
}

/* Each output's image at each channel, summed over bins. */
static void project_back(const sd_demixer *demixer, const envelopes *all, float *powers)
{
    sd_bin_shape shape = demixer->shape;
    shape.source_stride = shape.stride;
    for (size_t bin = 1; bin < demixer->x.bins; bin++) {
        sd_complex mixing[SD_MATRIX_SIZE];
        sd_matrix_invert(all->size, sd_demixer_matrix(demixer, bin), mixing);
        sd_demix_kernels()->demix(&shape, sd_demixer_matrix(demixer, bin), 0,
                                  sd_spectrogram_row(&demixer->x, bin, 0), NULL, powers);
        for (int n = 0; n < all->size; n++)
            for (int c = 0; c < all->size; c++)
                sd_kernels()->blend(envelope(all, n, c), 1, powers + n * shape.stride,
                                    (float)sd_norm(mixing[c * all->size + n]), shape.stride);
    }
}

/* Of the sum of the `outputs` whose bits are set. */
static double peak_db(const envelopes *all, unsigned outputs, int channel)
{
    memset(all->row, 0, all->stride * sizeof *all->row);
    for (int n = 0; n < all->size; n++)
        if (outputs >> n & 1)
            sd_kernels()->blend(all->row, 1, envelope(all, n, channel), 1, all->stride);
    return 10 *
           log10(sd_quantile(all->row, all->stride, 1 - (double)PEAK_FRAMES / (double)all->stride) +
                 1e-9);
}

static void find_owners(const envelopes *all, int *output_of, sd_tracks *tracks)
{
    const double most_db = 40; /* beyond which a silent neighbour would skew the mean */
    sd_scores dominance;
    for (int c = 0; c < all->size; c++)
        for (int n = 0; n < all->size; n++)
            dominance.of[c][n] = fmax(
                fmin(peak_db(all, 1U << n, c) - peak_db(all, ~(1U << n), c), most_db), -most_db);
    double isolation = sd_best_assignment(&dominance, all->size, output_of) / all->size;
    double least = fmin(fmax(isolation - SLACK_DB, NEVER_DB), ALWAYS_DB), sum = 0;
    for (int c = 0; c < all->size; c++) {
        double own = dominance.of[c][output_of[c]];
        tracks->has_source[c] = own > least && peak_db(all, ~0U, c) > -60;
        tracks->owners += tracks->has_source[c];
        sum += tracks->has_source[c] ? own : 0;
    }
    tracks->close = sum > CLOSE_ISOLATION_DB * tracks->owners;
}

/* The leak from j into k over that from k into j would be one if the gains were right. */
static void measure_leaks(const envelopes *all, const int *output_of, sd_tracks *tracks)
{
    for (int k = 0; k < all->size; k++)
        for (int j = 0; j < all->size; j++) {
            tracks->bleed[k][j] = 1e-9;
            for (size_t t = 0; t < all->stride; t++)
                tracks->bleed[k][j] += envelope(all, output_of[j], k)[t];
        }
    for (int k = 0; k < all->size; k++)
        for (int j = 0; j < all->size; j++)
            if (tracks->has_source[k] && tracks->has_source[j])
                tracks->gains[k] *= (float)pow(tracks->bleed[j][k] / tracks->bleed[k][k] *
                                                   tracks->bleed[j][j] / tracks->bleed[k][j],
                                               0.25 / tracks->owners);
}

static stemd_status measure(const sd_context *context, const sd_stft *stft, size_t bins,
                            const sd_signal *sample, sd_tracks *tracks, sd_arena *arena)
{
    int size = sample->channels, output_of[MAX];
    sd_signal even = sd_signal_buffer(arena, size, sample->length);
    sd_spectrogram x = sd_spectrogram_alloc(arena, bins, sd_stft_frames(stft, even.length), size);
    envelopes all = {.size = size,
                     .stride = x.stride,
                     .energy = sd_arena_floats(arena, size * size * x.stride),
                     .row = sd_arena_buffer(arena, size * x.stride)};
    sd_source_model *model = sd_flat_model(&x, size, arena);
    if (arena->failed)
        return sd_out_of_memory(context->error);
    for (int c = 0; c < size; c++) {
        sd_signal from = sd_signal_channel(sample, c), to = sd_signal_channel(&even, c);
        tracks->gains[c] = (float)(1 / sqrt(sd_signal_power(context->pool, &from) + 1e-30));
        sd_signal_blend(context->pool, &to, 0, &from, tracks->gains[c]);
    }
    sd_stft_forward(stft, &even, &x);
    sd_demixer demixer;
    sd_demixer_init(&demixer, &x, context->pool, arena);
    if (arena->failed)
        return sd_out_of_memory(context->error);
    SD_TRY(sd_demixer_iterate(&demixer, context, model, ITERATIONS));
    if (!sd_align_permutations(&demixer, size, NULL, SD_GUIDE_HINTS))
        return sd_out_of_memory(context->error);
    project_back(&demixer, &all, all.row);
    find_owners(&all, output_of, tracks);
    measure_leaks(&all, output_of, tracks);
    return STEMD_OK;
}

stemd_status sd_tracks_measure(const sd_context *context, const sd_digest *digest, int rate,
                               sd_tracks *tracks)
{
    *tracks = (sd_tracks){0};
    size_t size = sd_fft_fast_size((size_t)rate * WINDOW_MS / 1000);
    sd_stft *stft = sd_stft_create(SD_WINDOW_HANN, size, size / 2, context->pool);
    if (!stft)
        return sd_out_of_memory(context->error);
    sd_arena arena = {0};
    stemd_status status = measure(context, stft, SD_MIN(stft->bins, size * TOP_HZ / rate),
                                  &digest->kept, tracks, &arena);
    sd_arena_free(&arena);
    sd_stft_destroy(stft);
    return status;
}
