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
        out[i] = keep == 0 ? factor * in[i] : keep * out[i] + factor * in[i];
}

static void lift(float *values, float added, float least, size_t count)
{
    for (size_t i = 0; i < count; i++)
        values[i] = SD_MAX(values[i] + added, least);
}

static void combine(const float *in, size_t in_step, const float *gains, size_t gain_step,
                    int terms, size_t count, float *out)
{
    for (size_t i = 0; i < count; i += WIDTH) {
        vfloat sum = gains[0] * load(in + i);
        for (int k = 1; k < terms; k++)
            sum += gains[k * gain_step] * load(in + k * in_step + i);
        store(out + i, sum);
    }
}

/* Bin k and bin half - k depend only on each other. */
INLINE void untangle_pairs(vfloat *low, vfloat *high, vfloat twiddles, bool inverse)
{
    float gain = inverse ? 1 : 0.5F;
    vfloat mirrored = *high * pairs_conjugated(splat(gain)), even = gain * *low + mirrored;
    *low = pairs_add_product(even, gain * *low - mirrored, twiddles, inverse);
    *high = pairs_conjugated(2 * even - *low);
}

INLINE void untangle_all(float *spectrum, const float *twiddles, size_t half, bool inverse)
{
    enum { BINS = WIDTH / 2 };
    size_t k = 1;
    for (; 2 * (k + BINS - 1) <= half; k += BINS) {
        float *mirror = spectrum + 2 * (half - k - (BINS - 1));
        vfloat low = load(spectrum + 2 * k), high = pairs_reversed(load(mirror));
        untangle_pairs(&low, &high, load(twiddles + 2 * k), inverse);
        store(spectrum + 2 * k, low);
        store(mirror, pairs_reversed(high));
    }
    for (; 2 * k <= half; k++) {
        float *own = spectrum + 2 * k, *mirror = spectrum + 2 * (half - k);
        vfloat low = {own[0], own[1]}, high = {mirror[0], mirror[1]};
        untangle_pairs(&low, &high, (vfloat){twiddles[2 * k], twiddles[2 * k + 1]}, inverse);
        memcpy(own, &low, 2 * sizeof *own);
        memcpy(mirror, &high, 2 * sizeof *own);
    }
}

static void untangle(float *spectrum, const float *twiddles, size_t half, bool inverse)
{
    if (inverse)
        untangle_all(spectrum, twiddles, half, true);
    else
        untangle_all(spectrum, twiddles, half, false);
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

static void frames_to_rows(const float *frames, size_t frame_stride, float *rows, size_t stride,
                           size_t bin_step, size_t bins)
{
    for (size_t bin = 0; bin < bins; bin += WIDTH / 2)
        for (size_t frame = 0; frame < SD_LANES; frame += WIDTH) {
            vfloat square[WIDTH];
            for (size_t i = 0; i < WIDTH; i++)
                square[i] = load(frames + (frame + i) * frame_stride + 2 * bin);
            transpose(square);
            for (size_t i = 0; i < WIDTH && bin + i / 2 < bins; i++)
                store(rows + (bin + i / 2) * bin_step + i % 2 * stride + frame, square[i]);
        }
}

static void rows_to_frames(const float *rows, size_t stride, size_t bin_step, float *frames,
                           size_t frame_stride, size_t bins)
{
    for (size_t bin = 0; bin < bins; bin += WIDTH / 2)
        for (size_t frame = 0; frame < SD_LANES; frame += WIDTH) {
            vfloat square[WIDTH];
            for (size_t i = 0; i < WIDTH; i++)
                square[i] =
                    load(rows + SD_MIN(bin + i / 2, bins - 1) * bin_step + i % 2 * stride + frame);
            transpose(square);
            for (size_t i = 0; i < WIDTH; i++)
                store(frames + (frame + i) * frame_stride + 2 * bin, square[i]);
        }
}

const sd_kernels_table SD_AT_LEVEL(sd_kernels) = {.multiply = multiply,
                                                  .multiply_add = multiply_add,
                                                  .blend = blend,
                                                  .lift = lift,
                                                  .combine = combine,
                                                  .untangle = untangle,
                                                  .frames_to_rows = frames_to_rows,
                                                  .rows_to_frames = rows_to_frames};
