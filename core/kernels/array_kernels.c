#include "core/kernels/kernels.h"
#include "core/kernels/vector.h"

static void multiply(float *out, const float *a, const float *b, size_t count)
{
    for (size_t i = 0; i < count; i++)
        out[i] = a[i] * b[i];
}

static void multiply_add(float *out, const float *a, const float *b, size_t count)
{
    for (size_t i = 0; i < count; i++)
        out[i] += a[i] * b[i];
}

static void blend(float *out, float keep, const float *in, float factor, size_t count)
{
    for (size_t i = 0; i < count; i++)
        out[i] = keep * out[i] + factor * in[i];
}

static void lift(float *values, float added, float least, size_t count)
{
    for (size_t i = 0; i < count; i++)
        values[i] = SD_MAX(values[i] + added, least);
}

/* Interleaving the two halves of a square log2(WIDTH) times transposes it. */
INLINE void transpose(vfloat square[WIDTH])
{
#pragma GCC unroll 4
    for (int round = 1; round < WIDTH; round *= 2) {
        vfloat next[WIDTH];
#pragma GCC unroll 8
        for (int i = 0; i < WIDTH / 2; i++) {
            next[2 * i] = __builtin_shufflevector(square[i], square[i + WIDTH / 2], ZIP(0));
            next[2 * i + 1] = __builtin_shufflevector(square[i], square[i + WIDTH / 2], ZIP(1));
        }
        memcpy(square, next, sizeof next);
    }
}

static void frames_to_rows(const float *frames, size_t pitch, float *rows, size_t stride,
                           size_t bin_step, size_t bins)
{
    for (size_t bin = 0; bin < bins; bin += WIDTH / 2)
        for (size_t frame = 0; frame < SD_LANES; frame += WIDTH) {
            vfloat square[WIDTH];
            for (size_t i = 0; i < WIDTH; i++)
                square[i] = load(frames + (frame + i) * pitch + 2 * bin);
            transpose(square);
            for (size_t i = 0; i < WIDTH && bin + i / 2 < bins; i++)
                store(rows + (bin + i / 2) * bin_step + i % 2 * stride + frame, square[i]);
        }
}

static void rows_to_frames(const float *rows, size_t stride, size_t bin_step, float *frames,
                           size_t pitch, size_t bins)
{
    for (size_t bin = 0; bin < bins; bin += WIDTH / 2)
        for (size_t frame = 0; frame < SD_LANES; frame += WIDTH) {
            vfloat square[WIDTH];
            for (size_t i = 0; i < WIDTH; i++)
                square[i] =
                    load(rows + SD_MIN(bin + i / 2, bins - 1) * bin_step + i % 2 * stride + frame);
            transpose(square);
            for (size_t i = 0; i < WIDTH; i++)
                store(frames + (frame + i) * pitch + 2 * bin, square[i]);
        }
}

const sd_kernels_table SD_AT_LEVEL(sd_kernels) = {multiply, multiply_add,   blend,
                                                  lift,     frames_to_rows, rows_to_frames};
