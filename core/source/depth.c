#include "core/source/depth.h"

#include <math.h>
#include <string.h>

/* A cell is three bins of three overlapping frames, enough to even out chance. */
enum { WINDOW_MS = 128, CELL = 3, LOW_HZ = 100, TOP_HZ = 4000, SPANS = 64, MOST_DB = 80 };
/* Of the cells' magnitude. The cells below are those where sources truly overlap. */
static const double QUANTILE = 0.7;

typedef struct {
    const sd_stft *stft;
    const sd_signal *images;
    int count;
    size_t first_bin, cells;
    float *powers; /* SPANS x count x cells */
} sampling;

static void measure_span(void *context, size_t span, int thread)
{
    const sampling *run = context;
    size_t length = run->images->length, first = span * sd_stft_frames(run->stft, length) / SPANS;
    for (int n = 0; n < run->count; n++)
        for (int i = 0; i < CELL * run->images->channels; i++) {
            const float complex *spectrum = sd_stft_frame(
                run->stft, run->images[n].channel[i / CELL], length, first + i % CELL, thread);
            float *powers = run->powers + (span * run->count + n) * run->cells;
            for (size_t k = 0; k < run->cells * CELL; k++)
                powers[k / CELL] += sd_power(spectrum[run->first_bin + k]);
        }
}

static double depth_of(const sampling *run)
{
    double histogram[MOST_DB + 1] = {}, total = 0;
    for (size_t i = 0; i < SPANS * run->cells; i++) {
        const float *powers =
            run->powers + i / run->cells * run->count * run->cells + i % run->cells;
        double most = 1e-30, rest = 1e-30;
        for (int n = 0; n < run->count; n++) {
            rest += fmin(most, powers[n * run->cells]);
            most = fmax(most, powers[n * run->cells]);
        }
        histogram[(int)fmin(fmax(10 * log10(most / rest), 0), MOST_DB)] += sqrt(most);
        total += sqrt(most);
    }
    int db = 0;
    for (double below = histogram[0]; db < MOST_DB && below < QUANTILE * total;)
        below += histogram[++db];
    return db + 0.5;
}

bool sd_separation_depth(sd_pool *pool, int rate, const sd_signal *images, int count, double *depth)
{
    sd_arena arena = {};
    size_t size = sd_fft_fast_size((size_t)rate * WINDOW_MS / 1000);
    sd_stft *stft = sd_stft_create(SD_WINDOW_HANN, size, size / 4, pool);
    sampling run = {.stft = stft,
                    .images = images,
                    .count = count,
                    .first_bin = size * LOW_HZ / rate,
                    .cells = size * (TOP_HZ - LOW_HZ) / rate / CELL};
    run.powers = sd_arena_floats(&arena, SPANS * count * run.cells);
    bool ready = stft && run.powers;
    if (ready) {
        sd_pool_run(pool, SPANS, measure_span, &run);
        *depth = depth_of(&run);
    }
    sd_stft_destroy(stft);
    sd_arena_free(&arena);
    return ready;
}
