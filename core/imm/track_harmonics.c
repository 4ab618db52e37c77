#include "core/dsp/product.h"
#include "core/imm/track.h"
#include "core/imm/views.h"
#include "core/imm/viterbi.h"

#include <string.h>

enum { FRAMES_PER_SECOND = 100, HARMONICS = 20, TILE_FRAMES = 64 };
static const double WINDOW_SECONDS = 0.064, HIGHEST_HARMONIC_HZ = 5000;

/* Subharmonic summation: harmonic h counts h to this power, so that an octave below scores less. */
static const float HARMONIC_DECAY = -0.8F;
static const double LOCAL_MEAN_HZ = 100; /* to each side of a bin: about a low voice's spacing */
/* Viterbi costs in nats: for each semitone of a leap, up to the dearest; and for each squared
 * octave from the melody's register. */
static const float SEMITONE_COST = 0.9F, REGISTER_COST = 0.3F;
enum { DEAREST_SEMITONES = 9 };
/* Shares of the usual salience: a floor that lets the path coast through quiet frames, and the
 * level under which a frame is silent. */
static const float SALIENCE_FLOOR = 0.05F, SILENT_SHARE = 0.33F;

typedef struct {
    const sd_imm_scale *scale;
    size_t frames;
    double bin_hz;
    sd_imm_bands bins;
    float *spectra;  /* frames x stride: power, then how far each bin stands out */
    float *combs;    /* pitches x stride */
    float *sums;     /* stride + 1 for each thread */
    float *salience; /* frames x pitches */
    float *scores;   /* the same shape */
    float *strength, *smoothed, *centre; /* for each frame */
    float *costs;
    int *path;
} tracker;

sd_stft *sd_imm_harmonics_stft(int rate, sd_pool *pool)
{
    return sd_stft_create(SD_WINDOW_HANN, sd_fft_fast_size((size_t)(WINDOW_SECONDS * rate)),
                          rate / FRAMES_PER_SECOND, pool);
}

static void make_combs(const tracker *t)
{
    for (int u = 0; u < t->scale->count; u++)
        for (int h = 1; h <= HARMONICS; h++) {
            double position = h * sd_imm_scale_hz(t->scale, u) / t->bin_hz;
            size_t bin = (size_t)position;
            if (bin + 1 >= t->bins.count)
                break;
            float *teeth = t->combs + u * t->bins.stride + bin,
                  weight = powf((float)h, HARMONIC_DECAY);
            teeth[0] += weight * (float)(1 - position + (double)bin);
            teeth[1] += weight * (float)(position - (double)bin);
        }
}

/* Compresses a spectrum, plays down the bass, and keeps what rises above the local mean. */
static void find_peaks(const tracker *t, float *row, float *sums)
{
    const float bass_hz = 150, compression = 0.2F;
    size_t count = t->bins.count, reach = (size_t)(LOCAL_MEAN_HZ / t->bin_hz);
    for (size_t bin = 0; bin < count; bin++) {
        float hz = (float)((double)bin * t->bin_hz), gain = hz * hz / (hz * hz + bass_hz * bass_hz);
        row[bin] = powf(row[bin] * gain * gain, compression);
        sums[bin + 1] = sums[bin] + row[bin];
    }
    for (size_t bin = 0; bin < count; bin++) {
        size_t low = bin - SD_MIN(bin, reach), high = SD_MIN(bin + reach + 1, count);
        float mean = (sums[high] - sums[low]) / (float)(high - low);
        row[bin] = SD_MAX(row[bin] - mean, 0) / sqrtf(mean + 1e-3F);
    }
}

static void measure_tile(void *context, size_t index, int thread)
{
    const tracker *t = context;
    size_t first = index * TILE_FRAMES, rows = SD_MIN(TILE_FRAMES, t->frames - first);
    int stride = (int)t->bins.stride, pitches = t->scale->count;
    for (size_t n = first; n < first + rows; n++)
        find_peaks(t, t->spectra + n * stride, t->sums + thread * (stride + 1));
    sd_matrix_product(SD_TRANSPOSE_SECOND, rows, pitches, stride, t->spectra + first * stride,
                      t->combs, 0, t->salience + first * pitches);
}

/* With `pull`, each squared octave from the frame's centre costs that much. */
static bool find_path(const tracker *t, float pull)
{
    int pitches = t->scale->count, steps = t->scale->steps, reach = DEAREST_SEMITONES * steps + 1;
    for (int d = 0; d <= reach; d++)
        t->costs[d] = SEMITONE_COST * (float)SD_MAX(d - 1, 0) / (float)steps;
    float least = 1e-20F;
    for (size_t n = 0; n < t->frames; n++) {
        const float *row = t->salience + n * pitches;
        least += SALIENCE_FLOOR * row[cblas_isamax(pitches, row, 1)] / (float)t->frames;
    }
    for (size_t n = 0; n < t->frames; n++)
        for (int u = 0; u < pitches; u++) {
            float octaves = ((float)u - t->centre[n]) / (float)(12 * steps);
            t->scores[n * pitches + u] =
                logf(t->salience[n * pitches + u] + least) - pull * octaves * octaves;
        }
    if (!sd_imm_viterbi(t->scores, t->frames, pitches,
                        &(sd_imm_moves){.costs = t->costs, .reach = reach, .normalise = false},
                        t->path))
        return false;
    for (size_t n = 0; n < t->frames; n++) {
        const float *row = t->salience + n * pitches;
        t->strength[n] = SD_MAX(row[t->path[n]] - cblas_sasum(pitches, row, 1) / (float)pitches, 0);
    }
    return true;
}

/* The mean of the path within some seconds of each frame, weighted towards its strong frames. */
static void find_centres(const tracker *t)
{
    const size_t reach = 4 * FRAMES_PER_SECOND;
    for (size_t n = 0; n < t->frames; n++) {
        float sum = 0, weights = 1e-20F;
        for (size_t k = n - SD_MIN(n, reach); k < SD_MIN(n + reach + 1, t->frames); k++) {
            sum += t->strength[k] * t->strength[k] * (float)t->path[k];
            weights += t->strength[k] * t->strength[k];
        }
        t->centre[n] = sum / weights;
    }
}

/* Lenient, because a frame that is silenced here is lost to the lead for good. */
static void judge_silence(const tracker *t, sd_imm_track *track)
{
    const size_t reach = 7;
    for (size_t n = 0; n < t->frames; n++) {
        size_t first = n - SD_MIN(n, reach), count = SD_MIN(n + reach + 1, t->frames) - first;
        t->smoothed[n] = cblas_sasum((int)count, t->strength + first, 1) / (float)count;
        track->hz[n] = (float)sd_imm_scale_hz(t->scale, t->path[n]);
    }
    sd_imm_track_silence_weak(track, t->smoothed, t->frames, track->hop, SILENT_SHARE);
}

stemd_status sd_imm_track_by_harmonics(const sd_context *context, int rate,
                                       const sd_imm_scale *scale, const sd_stft *stft,
                                       const sd_signal *signal, sd_imm_track *track)
{
    sd_arena arena = {};
    size_t frames = sd_stft_frames(stft, signal->length);
    tracker t = {.scale = scale, .frames = frames, .bin_hz = (double)rate / (double)stft->size};
    size_t bins = SD_MIN((size_t)(HIGHEST_HARMONIC_HZ / t.bin_hz), stft->bins);
    t.bins = sd_imm_bands_make(bins, INFINITY, &arena);
    t.spectra = sd_arena_floats(&arena, frames * t.bins.stride);
    t.combs = sd_arena_floats(&arena, scale->count * t.bins.stride);
    t.sums = sd_arena_floats(&arena, sd_pool_threads(context->pool) * (t.bins.stride + 1));
    t.salience = sd_arena_floats(&arena, frames * scale->count);
    t.scores = sd_arena_floats(&arena, frames * scale->count);
    t.strength = sd_arena_floats(&arena, frames);
    t.smoothed = sd_arena_floats(&arena, frames);
    t.centre = sd_arena_floats(&arena, frames);
    t.costs = sd_arena_floats(&arena, 12 * scale->steps);
    t.path = sd_arena_alloc(&arena, frames, sizeof *t.path);
    bool done = !arena.failed;
    if (done) {
        sd_imm_views whole = sd_imm_views_whole(signal);
        sd_imm_views_power(&whole, stft, &t.bins, 0, t.spectra);
        make_combs(&t);
        sd_pool_run(context->pool, (frames + TILE_FRAMES - 1) / TILE_FRAMES, measure_tile, &t);
        done = find_path(&t, 0);
    }
    if (done) {
        /* A melody keeps to a register, so a second search mends most leaps to the wrong octave. */
        find_centres(&t);
        done = find_path(&t, REGISTER_COST);
    }
    if (done)
        judge_silence(&t, track);
    sd_arena_free(&arena);
    return done ? STEMD_OK : sd_out_of_memory(context->error);
}
