#include "core/source/source_kernels.h"

#include "core/kernels/vector.h"
#include "core/source/source_model.h"

#include <math.h>

INLINE void ggd_row(bool gaussian, sd_rows shape, sd_ggd ggd, const float *power,
                    const float *model, size_t start, sd_ggd_terms out)
{
    const float tiny = 1e-30F; /* keeps the padding's logarithms finite */
    vfloat ratios = {}, logs = {};
    for (size_t j = 0, at = start; j < shape.stride; j += WIDTH, at += WIDTH) {
        vfloat valid = load(shape.valid + j), modelled = vmax(load(model + at), splat(tiny));
        vfloat inverse = valid / modelled, ratio, weight = inverse, log_model = {};
        if (!gaussian || out.cost)
            log_model = vlog2(modelled);
        if (gaussian) {
            ratio = load(power + at) * inverse;
        } else {
            vfloat observed = vmax(load(power + at), splat(tiny));
            ratio =
                valid * vexp2(ggd.beta / 2 * vlog2(observed) - ggd.beta / ggd.domain * log_model);
            weight = ratio / observed;
        }
        if (out.weights)
            store(out.weights + at, weight);
        if (out.numerator)
            store(out.numerator + at, ratio * inverse);
        if (out.denominator)
            store(out.denominator + at, inverse);
        ratios += ratio;
        logs += valid * log_model;
    }
    if (out.cost)
        *out.cost += 2.0 / ggd.beta * sum_lanes(ratios) + 2 * M_LN2 / ggd.domain * sum_lanes(logs);
}

static void ggd_terms(sd_rows shape, sd_ggd ggd, const float *power, const float *model,
                      sd_ggd_terms out)
{
    for (size_t start = 0; start < shape.rows * shape.stride; start += shape.stride)
        if (ggd.beta == 2 && ggd.domain == 2)
            ggd_row(true, shape, ggd, power, model, start, out);
        else
            ggd_row(false, shape, ggd, power, model, start, out);
}

/* The NMF kernels work on SD_TILE_BINS x SPAN blocks, to keep enough sums in flight. */
enum { ROWS = SD_TILE_BINS, SPAN = WIDTH == 16 ? 4 : 2 };

INLINE void match_block(int span, const float *rows, const float *activation, size_t bases,
                        size_t stride, float *out)
{
    vfloat sums[ROWS][SPAN] = {};
    for (size_t j = 0; j < stride; j += WIDTH)
        EACH (k, span) {
            vfloat active = load(activation + k * stride + j);
            EACH (b, ROWS)
                sums[b][k] += load(rows + b * stride + j) * active;
        }
    EACH (b, ROWS)
        EACH (k, span)
            out[b * bases + k] = sum_lanes(sums[b][k]);
}

static void nmf_match(const float *rows, const float *activation, size_t bases, size_t stride,
                      float *out)
{
    size_t k = 0;
    for (; k + SPAN <= bases; k += SPAN)
        match_block(SPAN, rows, activation + k * stride, bases, stride, out + k);
    for (; k + 2 <= bases; k += 2)
        match_block(2, rows, activation + k * stride, bases, stride, out + k);
    if (k < bases)
        match_block(1, rows, activation + k * stride, bases, stride, out + k);
}

INLINE void gather_block(int span, const float *rows, const float *basis, size_t bases,
                         size_t stride, float *sums)
{
    vfloat held[ROWS][SPAN];
    EACH (b, ROWS)
        EACH (v, span)
            held[b][v] = load(rows + b * stride + v * WIDTH);
    for (size_t k = 0; k < bases; k++) {
        vfloat weight[ROWS];
        EACH (b, ROWS)
            weight[b] = splat(basis[b * bases + k]);
        EACH (v, span) {
            vfloat sum = load(sums + k * stride + v * WIDTH);
            EACH (b, ROWS)
                sum += weight[b] * held[b][v];
            store(sums + k * stride + v * WIDTH, sum);
        }
    }
}

static void nmf_gather(const float *rows, const float *basis, size_t bases, size_t stride,
                       float *sums)
{
    size_t j = 0;
    for (; j + SPAN * WIDTH <= stride; j += SPAN * WIDTH)
        gather_block(SPAN, rows + j, basis, bases, stride, sums + j);
    for (; j < stride; j += WIDTH)
        gather_block(1, rows + j, basis, bases, stride, sums + j);
}

INLINE vfloat updated(vfloat value, vfloat numerator, vfloat denominator, float exponent)
{
    vfloat ratio = vmax(numerator / vmax(denominator, splat(1e-30F)), splat(1e-30F));
    vfloat factor = exponent == 0.5F ? vsqrt(ratio) : vexp2(exponent * vlog2(ratio));
    return vmax(value * factor, splat(1e-12F));
}

static void nmf_update(float *values, const float *numerator, const float *denominator,
                       float exponent, size_t count)
{
    size_t i = 0;
    for (; i + WIDTH <= count; i += WIDTH)
        store(values + i,
              updated(load(values + i), load(numerator + i), load(denominator + i), exponent));
    if (i == count)
        return;
    vfloat tail[3] = {};
    for (size_t lane = 0; i + lane < count; lane++) {
        tail[0][lane] = values[i + lane];
        tail[1][lane] = numerator[i + lane];
        tail[2][lane] = denominator[i + lane];
    }
    tail[0] = updated(tail[0], tail[1], tail[2], exponent);
    memcpy(values + i, tail, (count - i) * sizeof *values);
}

static void add_rows(sd_rows shape, const float *rows, float *sum)
{
    for (size_t j = 0; j < shape.stride; j += WIDTH) {
        vfloat total = load(sum + j);
        for (size_t row = 0; row < shape.rows; row++)
            total += load(rows + row * shape.stride + j);
        store(sum + j, total);
    }
}

INLINE vfloat balance_of(const float *a, const float *b)
{
    return (load(a) - load(b)) / (load(a) + load(b) + 1e-30F);
}

static void balance(sd_rows shape, const float *a, const float *b, float *out)
{
    vfloat count = {}, sum = {}, squares = {};
    for (size_t j = 0; j < shape.stride; j += WIDTH) {
        vfloat value = balance_of(a + j, b + j);
        store(out + j, value);
        count += load(shape.valid + j);
        sum += value;
        squares += value * value;
    }
    float frames = sum_lanes(count), mean = sum_lanes(sum) / frames;
    /* Added to the variance, so that a balance that hardly moves is not scaled up to unit length.
     */
    const float least_variance = 0.01F;
    float gain = 1 / sqrtf(sum_lanes(squares) + frames * (least_variance - mean * mean));
    for (size_t j = 0; j < shape.stride; j += WIDTH)
        store(out + j, load(shape.valid + j) * (load(out + j) - mean) * gain);
}

static float agreement(sd_rows shape, const float *a, const float *b, const float *guide_a,
                       const float *guide_b)
{
    vfloat sum = {}, total = {};
    for (size_t j = 0; j < shape.stride; j += WIDTH) {
        vfloat weight = vsqrt(load(a + j) + load(b + j));
        sum += weight * balance_of(a + j, b + j) * balance_of(guide_a + j, guide_b + j);
        total += weight;
    }
    return sum_lanes(sum) / (sum_lanes(total) + 1e-30F);
}

const sd_source_kernels_table SD_AT_LEVEL(sd_source_kernels) = {
    .ggd_terms = ggd_terms,
    .nmf_match = nmf_match,
    .nmf_gather = nmf_gather,
    .nmf_update = nmf_update,
    .add_rows = add_rows,
    .balance = balance,
    .agreement = agreement,
};
