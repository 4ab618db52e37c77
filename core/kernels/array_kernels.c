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

INLINE vcomplex reversed(vcomplex value)
{
    return (vcomplex){__builtin_shufflevector(value.re, value.re, REVERSE),
                      __builtin_shufflevector(value.im, value.im, REVERSE)};
}

/* Bin k and bin half - k depend only on each other. */
INLINE void untangle_pair(vcomplex *low, vcomplex *high, vcomplex twiddle, bool inverse)
{
    float gain = inverse ? 1 : 0.5F;
    vcomplex even = {gain * (low->re + high->re), gain * (low->im - high->im)};
    vcomplex difference = {gain * (low->re - high->re), gain * (low->im + high->im)};
    twiddle.im *= inverse ? -1.0F : 1.0F;
    vcomplex odd = vadd_product((vcomplex){0}, difference, twiddle);
    *low = (vcomplex){even.re + odd.re, even.im + odd.im};
    *high = (vcomplex){even.re - odd.re, odd.im - even.im};
}

static void untangle(float *spectrum, const float *twiddles, size_t half, bool inverse)
{
    size_t k = 1;
    for (; 2 * (k + WIDTH - 1) <= half; k += WIDTH) {
        float *mirror = spectrum + 2 * (half - k - (WIDTH - 1));
        vcomplex low = load_interleaved(spectrum + 2 * k),
                 high = reversed(load_interleaved(mirror));
        untangle_pair(&low, &high, load_interleaved(twiddles + 2 * k), inverse);
        store_interleaved(spectrum + 2 * k, low);
        store_interleaved(mirror, reversed(high));
    }
    for (; 2 * k <= half; k++) {
        float *pair[] = {spectrum + 2 * k, spectrum + 2 * (half - k)};
        vcomplex bins[] = {{splat(pair[0][0]), splat(pair[0][1])},
                           {splat(pair[1][0]), splat(pair[1][1])}};
        untangle_pair(bins, bins + 1,
                      (vcomplex){splat(twiddles[2 * k]), splat(twiddles[2 * k + 1])}, inverse);
        EACH (side, 2) {
            pair[side][0] = bins[side].re[0];
            pair[side][1] = bins[side].im[0];
        }
    }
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
