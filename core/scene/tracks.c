#include "core/scene/tracks.h"

#include "core/base/assignment.h"
#include "core/kernels/kernels.h"
#include "core/scene/leaks.h"
#include "core/source/flat.h"
#include "core/spatial/permutation.h"

#include <math.h>
#include <string.h>

enum { MAX = STEMD_MAX_MICROPHONES, WINDOW_MS = 128, TOP_HZ = 10000, ITERATIONS = 12 };
/* A peak is what so many frames reach: 0.4 s, more than a knock. The longer is more than a laugh.
 */
enum { PEAK_FRAMES = 6, LONG_PEAK_FRAMES = 24 };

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
                                  sd_spectrogram_row(&demixer->x, bin, 0), nullptr, powers);
        for (int n = 0; n < all->size; n++)
            for (int c = 0; c < all->size; c++)
                sd_kernels()->blend(envelope(all, n, c), 1, powers + n * shape.stride,
                                    (float)sd_norm(mixing[c * all->size + n]), shape.stride);
    }
}

/* Of the sum of the `outputs` whose bits are set. */
static double peak_db(const envelopes *all, unsigned outputs, int channel, double frames)
{
    memset(all->row, 0, all->stride * sizeof *all->row);
    for (int n = 0; n < all->size; n++)
        if (outputs >> n & 1)
            sd_kernels()->blend(all->row, 1, envelope(all, n, channel), 1, all->stride);
    return 10 *
           log10(sd_quantile(all->row, all->stride, fmax(1 - frames / (double)all->stride, 0.5)) +
                 1e-9);
}

static double lead_db(const envelopes *all, int output, int channel, double frames)
{
    return peak_db(all, 1U << output, channel, frames) -
           peak_db(all, ~(1U << output), channel, frames);
}

/* Of two channels' own outputs' amplitudes over time. */
static double envelope_correlation(const envelopes *all, const int *output_of, int first,
                                   int second)
{
    const float *a = envelope(all, output_of[first], first),
                *b = envelope(all, output_of[second], second);
    double count = (double)all->stride, sum_a = 0, sum_b = 0, aa = 0, bb = 0, ab = 0;
    for (size_t t = 0; t < all->stride; t++) {
        sum_a += sqrtf(a[t]);
        sum_b += sqrtf(b[t]);
        aa += a[t];
        bb += b[t];
        ab += sqrtf(a[t]) * sqrtf(b[t]);
    }
    return (ab - sum_a * sum_b / count) /
           sqrt((aa - sum_a * sum_a / count) * (bb - sum_b * sum_b / count) + 1e-30);
}

/* With fewer sources than channels, demixing may split one between two outputs, which then rise and
 * fall together. */
static bool is_split_off(const envelopes *all, const int *output_of, const double *own, int channel)
{
    const double beyond_doubt_db = 10, together = own[channel] < 0 ? 0.5 : 0.75;
    for (int other = 0; own[channel] < beyond_doubt_db && other < all->size; other++)
        if (own[other] > own[channel] &&
            envelope_correlation(all, output_of, channel, other) > together)
            return true;
    return false;
}

static void find_owners(const envelopes *all, int *output_of, sd_tracks *tracks)
{
    const double most_db = 40; /* beyond which a silent neighbour would skew the mean */
    sd_scores dominance;
    for (int c = 0; c < all->size; c++)
        for (int n = 0; n < all->size; n++)
            dominance.of[c][n] = fmin(
                fmax(fmax(lead_db(all, n, c, PEAK_FRAMES), lead_db(all, n, c, LONG_PEAK_FRAMES)),
                     -most_db),
                most_db);
    double isolation = sd_best_assignment(&dominance, all->size, output_of) / all->size;
    double own[MAX];
    for (int c = 0; c < all->size; c++)
        own[c] = dominance.of[c][output_of[c]];
    double least = fmin(fmax(isolation - SLACK_DB, NEVER_DB), ALWAYS_DB), lead = 0;
    for (int c = 0; c < all->size; c++) {
        tracks->roles[c] = own[c] <= least || is_split_off(all, output_of, own, c)
                               ? SD_ROLE_MIX
                               : SD_ROLE_MICROPHONE;
        lead += tracks->roles[c] == SD_ROLE_MICROPHONE ? own[c] - CLOSE_ISOLATION_DB : 0;
    }
    tracks->close = lead > 0;
}

/* Marks the frames in which channel j's source sounds and channel k's does not. */
static void mark_solos(const envelopes *all, const int *output_of, int j, int k, bool *frames)
{
    const double quiet_db = 20;
    double loud = pow(10, (peak_db(all, 1U << output_of[j], j, PEAK_FRAMES) - quiet_db) / 10);
    double quiet = pow(10, (peak_db(all, 1U << output_of[k], k, PEAK_FRAMES) - quiet_db) / 10);
    for (size_t t = 0; t < all->stride; t++)
        frames[t] =
            envelope(all, output_of[j], j)[t] > loud && envelope(all, output_of[k], k)[t] < quiet;
}

static void find_clean_feeds(const sd_spectrogram *x, const envelopes *all, const int *output_of,
                             bool *frames, sd_tracks *tracks)
{
    for (int k = 0; tracks->close && k < all->size; k++) {
        int others = 0, leaks = 0;
        for (int j = 0; j < all->size; j++)
            if (j != k && tracks->roles[j] >= SD_ROLE_CLEAN) {
                mark_solos(all, output_of, j, k, frames);
                others++;
                leaks += sd_may_leak(x, j, k, frames);
            }
        if (tracks->roles[k] == SD_ROLE_MICROPHONE && others && !leaks)
            tracks->roles[k] = SD_ROLE_CLEAN;
    }
}

/* Between two microphones, the leak one way over that the other way would be one if the gains were
 * right. */
static void measure_leaks(const envelopes *all, const int *output_of, sd_tracks *tracks)
{
    const double most = 1e5; /* 25 dB of gain, past which one leak was not really measured */
    int microphones = 0;
    for (int k = 0; k < all->size; k++) {
        microphones += tracks->roles[k] == SD_ROLE_MICROPHONE;
        for (int j = 0; j < all->size; j++) {
            tracks->bleed[k][j] = 1e-9;
            for (size_t t = 0; t < all->stride; t++)
                tracks->bleed[k][j] += envelope(all, output_of[j], k)[t];
        }
    }
    for (int k = 0; k < all->size; k++)
        for (int j = 0; j < all->size; j++)
            if (tracks->roles[k] == SD_ROLE_MICROPHONE && tracks->roles[j] == SD_ROLE_MICROPHONE)
                tracks->gains[k] *=
                    (float)pow(fmin(fmax(tracks->bleed[j][k] / tracks->bleed[k][k] *
                                             tracks->bleed[j][j] / tracks->bleed[k][j],
                                         1 / most),
                                    most),
                               0.25 / microphones);
}

static stemd_status demix(const sd_context *context, const sd_spectrogram *x, sd_tracks *tracks,
                          sd_arena *arena)
{
    int size = x->channels, output_of[MAX];
    envelopes all = {.size = size,
                     .stride = x->stride,
                     .energy = sd_arena_floats(arena, size * size * x->stride),
                     .row = sd_arena_buffer(arena, size * x->stride)};
    bool *frames = sd_arena_alloc(arena, x->stride, sizeof *frames);
    sd_source_model *model = sd_flat_model(x, size, arena);
    sd_demixer demixer;
    sd_demixer_init(&demixer, x, context->pool, arena);
    if (arena->failed)
        return sd_out_of_memory(context->error);
    SD_TRY(sd_demixer_iterate(&demixer, context, model, ITERATIONS));
    if (!sd_align_permutations(&demixer, size, nullptr, SD_GUIDE_HINTS))
        return sd_out_of_memory(context->error);
    project_back(&demixer, &all, all.row);
    find_owners(&all, output_of, tracks);
    find_clean_feeds(x, &all, output_of, frames, tracks);
    measure_leaks(&all, output_of, tracks);
    return STEMD_OK;
}

/* Sets the gains that give unit power, and the roles that need no demixing. Returns how many
 * channels are left, which it lists and puts side by side in `x`. */
static int sort_out(const sd_context *context, const sd_stft *stft, const sd_signal *digest,
                    sd_spectrogram *x, int *left, sd_tracks *tracks)
{
    int size = digest->channels, count = 0;
    for (int c = 0; c < size; c++) {
        sd_signal channel = sd_signal_channel(digest, c);
        double power = sd_signal_power(context->pool, &channel);
        tracks->roles[c] = power < SD_SILENT_POWER ? SD_ROLE_DEAD : SD_ROLE_UNRELATED;
        tracks->gains[c] = (float)(1 / sqrt(power + SD_SILENT_POWER));
        sd_signal_blend(context->pool, &channel, 0, &channel, tracks->gains[c]);
    }
    for (int c; (c = sd_find_mix(context->pool, digest, tracks->gains)) >= 0;) {
        tracks->roles[c] = SD_ROLE_MIX;
        memset(digest->channel[c], 0, digest->length * sizeof(float));
    }
    sd_stft_forward(stft, digest, x);
    for (int k = 0; k < size; k++)
        for (int j = 0; j < size && tracks->roles[k] == SD_ROLE_UNRELATED; j++)
            if (j != k && tracks->roles[j] >= SD_ROLE_UNRELATED && sd_may_leak(x, j, k, nullptr))
                tracks->roles[left[count++] = k] = SD_ROLE_MICROPHONE;
    sd_spectrogram all = *x;
    x->channels = count;
    for (size_t bin = 0; bin < x->bins; bin++)
        for (int i = 0; i < count; i++)
            memmove(sd_spectrogram_row(x, bin, i), sd_spectrogram_row(&all, bin, left[i]),
                    2 * x->stride * sizeof(float));
    return count;
}

static stemd_status measure(const sd_context *context, const sd_stft *stft, size_t bins,
                            const sd_signal *digest, sd_tracks *tracks, sd_arena *arena)
{
    sd_spectrogram x =
        sd_spectrogram_alloc(arena, bins, sd_stft_frames(stft, digest->length), digest->channels);
    if (arena->failed)
        return sd_out_of_memory(context->error);
    int left[MAX], count = sort_out(context, stft, digest, &x, left, tracks);
    if (count < 2)
        return STEMD_OK;
    sd_tracks found = {};
    for (int i = 0; i < count; i++)
        found.gains[i] = tracks->gains[left[i]];
    SD_TRY(demix(context, &x, &found, arena));
    tracks->close = found.close;
    for (int i = 0; i < count; i++) {
        tracks->roles[left[i]] = found.roles[i];
        tracks->gains[left[i]] = found.gains[i];
        for (int j = 0; j < count; j++)
            tracks->bleed[left[i]][left[j]] = found.bleed[i][j];
    }
    return STEMD_OK;
}

stemd_status sd_tracks_measure(const sd_context *context, const sd_signal *digest, int rate,
                               sd_tracks *tracks)
{
    *tracks = (sd_tracks){};
    size_t size = sd_fft_fast_size((size_t)rate * WINDOW_MS / 1000);
    sd_stft *stft = sd_stft_create(SD_WINDOW_HANN, size, size / 2, context->pool);
    if (!stft)
        return sd_out_of_memory(context->error);
    sd_arena arena = {};
    stemd_status status =
        measure(context, stft, SD_MIN(stft->bins, size * TOP_HZ / rate), digest, tracks, &arena);
    sd_arena_free(&arena);
    sd_stft_destroy(stft);
    return status;
}
