/* Each hot kernel's rate, as a share of what one core can calculate and of what it can read.
 *
 * A kernel is timed on the shape that a job gives it. One that a job runs within the cache gets the
 * same data at every call; one that a job streams through gets a new slice of STREAM floats. Its
 * bytes are held against reading the same footprint. Divisions and logarithms count as the
 * operations that they are written with. */
#include "core/dsp/fft.h"
#include "core/imm/imm_kernels.h"
#include "core/kernels/kernels.h"
#include "core/kernels/product_kernels.h"
#include "core/nn/nn_kernels.h"
#include "core/source/source_model.h"
#include "core/source/sparse_kernels.h"
#include "core/spatial/full_rank_kernels.h"
#include "core/spatial/polish_kernels.h"
#include "core/spatial/projection_kernels.h"
#include "tests/bench/limit_kernels.h"

#include <math.h>
#include <stdio.h>

enum { STREAM = 1 << 23, OUT = 1 << 20, ROW = 480, TILE = SD_TILE_BINS * ROW, BASES = 20 };
enum { SHORT_FFT = 4096, LONG_FFT = 71680, SHORT_BINS = 2064, LONG_BINS = 35872 };

static float *out, *ones;
static sd_fft *short_fft, *long_fft;
static sd_complex identities[2][4 * SD_MATRIX_SIZE]; /* four for two channels; four for four */

static void product(float *in)
{
    sd_operands operands = sd_dense_operands(256, 192, 64, in, in + 256 * 64, out);
    sd_product_kernels()->multiply(&operands);
}

static void gru(float *in)
{
    sd_nn_kernels()->gru(&(sd_gru_step){32, 32, 64, out, in, nullptr}, in + 3072, out + 1024);
}

static void fft_short(float *in)
{
    sd_fft_forward(short_fft, in, (float complex *)out);
}

static void fft_long(float *in)
{
    sd_fft_forward(long_fft, in, (float complex *)out);
}

static void transpose(float *in)
{
    sd_kernels()->frames_to_rows(ones, 2 * SHORT_BINS, in, SD_LANES, 2 * SD_LANES, SHORT_BINS);
}

static sd_bin_shape shape_of(int channels)
{
    return (sd_bin_shape){channels, ROW, ROW, ROW, ones};
}

static void demix(float *in)
{
    sd_bin_shape shape = shape_of(2);
    sd_demix_kernels()->demix(&shape, identities[0], 1e-9, in, out, out + 4 * ROW);
}

static void project(int channels, float *in)
{
    sd_bin_shape shape = shape_of(channels);
    sd_complex w[SD_TILE_BINS * SD_MATRIX_SIZE];
    double noise[SD_TILE_BINS] = {}, log_determinant[SD_TILE_BINS] = {};
    for (int bin = 0; bin < SD_TILE_BINS; bin++)
        sd_matrix_identity(channels, w + bin * channels * channels);
    shape.stride = TILE;
    sd_projection_kernels()->project(&(sd_projection){shape, SD_TILE_BINS, noise, in,
                                                      in + 2 * channels * TILE, nullptr, w,
                                                      log_determinant, nullptr});
}

static void project_two(float *in)
{
    project(2, in);
}

static void project_four(float *in)
{
    project(4, in);
}

static void ggd(float *in)
{
    double cost = 0;
    sd_source_kernels()->ggd_terms((sd_rows){SD_TILE_BINS, ROW, ones}, (sd_ggd){1.94F, 2}, in,
                                   in + TILE, (sd_ggd_terms){.weights = out, .cost = &cost});
}

static void nmf_match(float *in)
{
    sd_source_kernels()->nmf_match(in, in + TILE, BASES, ROW, out);
}

static void nmf_gather(float *in)
{
    sd_source_kernels()->nmf_gather(in, in + TILE, BASES, ROW, out);
}

static void full_rank(float *in)
{
    sd_full_rank_kernels()->evaluate(&(sd_full_rank_bin){
        shape_of(4), 4, 1e-3, in, in + 8 * ROW, identities[1], out, .denominator = out + 4 * ROW});
}

static void correlate(float *in)
{
    sd_polish_kernels()->correlate(out, true, ones, in, 2, LONG_BINS);
}

static void sparse_move(float *in)
{
    sd_sparse_kernels()->move(in, in + 2 * SHORT_BINS, 0, in + 4 * SHORT_BINS, out, SHORT_BINS);
}

static void imm_gradient(float *in)
{
    sd_imm_kernels()->gradient(in, in + 8192, 1, in + 2 * 8192, 1e-4F, out, out + 8192, 8192);
}

static const struct kernel {
    const char *name;
    void (*run)(float *in);
    double operations, floats; /* of one call; floats read and written */
    size_t slice;              /* floats of a stream that a call uses up; 0 within the cache */
} kernels[] = {
    {"network: matrix product", product, 2.0 * 256 * 192 * 64, 256 * 256 + 64 * 192, 0},
    {"network: GRU gates", gru, 1024 * 64, 1024 * 9, 0},
    {"FFT of 4096 (FFTW)", fft_short, 2.5 * SHORT_FFT * 12, 2 * SHORT_FFT, 0},
    {"FFT of 71680 (FFTW)", fft_long, 2.5 * LONG_FFT * 16.13, 2 * LONG_FFT, 0},
    {"STFT: transposition", transpose, 0, 4 * SD_LANES * SHORT_BINS, 2 * SD_LANES * SHORT_BINS},
    {"demixing, 2 channels", demix, 38 * ROW, 10 * ROW, 4 * ROW},
    {"projection, 2 channels", project_two, 30 * TILE, 6 * TILE, 0},
    {"projection, 4 channels", project_four, 180 * TILE, 12 * TILE, 0},
    {"GGD weights and cost", ggd, 52 * TILE, 3 * TILE, 0},
    {"NMF: bases", nmf_match, 2 * BASES * TILE, TILE + BASES * ROW, 0},
    {"NMF: activations", nmf_gather, 2 * BASES * TILE, TILE + 2 * BASES * ROW, 0},
    /* In double precision, where an operation counts twice. */
    {"full rank, 4 channels", full_rank, 2 * 860 * ROW, 20 * ROW, 0},
    {"polishing: correlation", correlate, 16 * LONG_BINS, 14 * LONG_BINS, 4 * LONG_BINS},
    {"polishing: step", sparse_move, 8 * SHORT_BINS, 7 * SHORT_BINS, 5 * SHORT_BINS},
    {"imm: gradient", imm_gradient, 6 * 8192, 5 * 8192, 0},
};

static size_t footprint;

static void calculate(float *)
{
    out[0] = limit_kernels()->calculate(STREAM);
}

static void read_footprint(float *in)
{
    out[0] = limit_kernels()->read(in, footprint);
}

/* The best of several rounds. */
static double seconds_a_call(void (*run)(float *), float *stream, size_t slice)
{
    double best = INFINITY;
    size_t calls = slice ? STREAM / slice : 50;
    for (double until = sd_seconds() + 0.15; sd_seconds() < until;) {
        double started = sd_seconds();
        for (size_t call = 0; call < calls; call++)
            run(stream + call * slice);
        best = fmin(best, (sd_seconds() - started) / (double)calls);
    }
    return best;
}

static void report(const struct kernel *kernel, float *stream, double most_operations)
{
    double seconds = seconds_a_call(kernel->run, stream, kernel->slice);
    footprint = kernel->slice ? STREAM : (size_t)kernel->floats / 128 * 128;
    double most_floats = (double)footprint / seconds_a_call(read_footprint, stream, 0);
    /* Of a stream, only the slice has to come from afar. */
    double floats = kernel->slice ? (double)kernel->slice : kernel->floats;
    printf("  %-26s %5.0f GFLOP/s %3.0f %%  %5.0f GB/s %3.0f %% of %.0f, %s\n", kernel->name,
           kernel->operations / seconds / 1e9, 100 * kernel->operations / seconds / most_operations,
           4 * floats / seconds / 1e9, 100 * floats / seconds / most_floats, 4 * most_floats / 1e9,
           kernel->slice ? "streaming" : "cached");
}

int main()
{
    sd_arena arena = {};
    sd_random random = {};
    float *stream = sd_arena_buffer(&arena, STREAM);
    out = sd_arena_floats(&arena, OUT);
    ones = sd_arena_buffer(&arena, OUT);
    short_fft = sd_fft_create(SHORT_FFT);
    long_fft = sd_fft_create(LONG_FFT);
    if (arena.failed || !short_fft || !long_fft)
        return 1;
    for (size_t i = 0; i < OUT; i++)
        ones[i] = 1;
    for (int n = 0; n < 4; n++) {
        sd_matrix_identity(2, identities[0] + 4 * n);
        sd_matrix_identity(4, identities[1] + 16 * n);
    }
    double most_operations = 2.0 * STREAM / seconds_a_call(calculate, stream, 0);
    printf("  One core multiplies and adds at %.0f GFLOP/s\n", most_operations / 1e9);
    for (size_t k = 0; k < SD_COUNT(kernels); k++) {
        for (size_t i = 0; i < STREAM; i++)
            stream[i] = (float)sd_random_uniform(&random, 0.1, 1);
        report(&kernels[k], stream, most_operations);
    }
    return 0;
}
