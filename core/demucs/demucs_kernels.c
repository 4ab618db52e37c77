#include "core/demucs/demucs_kernels.h"

#include "core/kernels/vector.h"

#include <math.h>

/* Expands CALL(index, lanes) for each whole vector of a row, and for any part that is left. */
#define ALONG(size, CALL)                                                                          \
    do {                                                                                           \
        size_t at = 0;                                                                             \
        for (; at + WIDTH <= (size); at += WIDTH)                                                  \
            CALL(at, WIDTH);                                                                       \
        if (at < (size))                                                                           \
            CALL(at, (size) - at);                                                                 \
    } while (0)

INLINE vfloat load_lanes(const float *from, size_t lanes)
{
    vfloat value = {};
    memcpy(&value, from, lanes * sizeof *from);
    return value;
}

INLINE void put_lanes(float *to, vfloat value, size_t lanes, bool adds)
{
    value = adds ? value + load_lanes(to, lanes) : value;
    memcpy(to, &value, lanes * sizeof *to);
}

static sd_moments moments(const float *values, size_t size)
{
    enum { CHAINS = 4 };
    vfloat sums[CHAINS] = {}, squares[CHAINS] = {};
    for (; size >= CHAINS * WIDTH; size -= CHAINS * WIDTH, values += CHAINS * WIDTH)
        EACH (v, CHAINS) {
            sums[v] += load(values + v * WIDTH);
            squares[v] += load(values + v * WIDTH) * load(values + v * WIDTH);
        }
    sd_moments total = {.sum = sum_lanes(sums[0] + sums[1] + sums[2] + sums[3]),
                        .squares = sum_lanes(squares[0] + squares[1] + squares[2] + squares[3])};
    for (size_t i = 0; i < size; i++) {
        total.sum += values[i];
        total.squares += values[i] * values[i];
    }
    return total;
}

INLINE vfloat load_normalised(const float *row, size_t at, size_t lanes, const sd_normaliser *by)
{
    vfloat value = load_lanes(row + at, lanes);
    return by ? (value * by->gain - by->mean * by->gain) * load_lanes(by->weight + at, lanes) +
                    load_lanes(by->bias + at, lanes)
              : value;
}

static void normalise(sd_view in, sd_view out, size_t count, size_t size, const sd_normaliser *by)
{
    sd_normaliser own = *by;
#define NORMALISE(at, lanes)                                                                       \
    put_lanes(out.values + (at), load_normalised(in.values, at, lanes, &own), lanes, false)
    for (; count--; in.values += in.stride, out.values += out.stride)
        ALONG(size, NORMALISE);
}

/* x Phi(x) = x / (1 + 2^p(x)), with a minimax fit for the odd function p. */
INLINE vfloat vgelu(vfloat x)
{
    vfloat square = x * x, p = 8.8247309e-5F - 3.2295446e-6F * square;
    p = -2.3020454F + square * (-0.10522663F + square * (3.6023099e-4F + square * p));
    return x / (1 + vexp2_to(x * p, true));
}

static void gelu(sd_view in, sd_view out, size_t count, size_t size, bool adds)
{
#define GELU(at, lanes)                                                                            \
    put_lanes(out.values + (at), vgelu(load_lanes(in.values + (at), lanes)), lanes, adds)
    for (; count--; in.values += in.stride, out.values += out.stride)
        ALONG(size, GELU);
}

INLINE void gate_rows(sd_view in, sd_view out, size_t count, size_t size, const sd_normaliser *by)
{
#define GATE(at, lanes)                                                                            \
    put_lanes(                                                                                     \
        out.values + (at),                                                                         \
        load_normalised(in.values, at, lanes, by) /                                                \
            (1 + vexp2_to((float)-M_LOG2E * load_normalised(in.values, size + (at), lanes, by),    \
                          true)),                                                                  \
        lanes, by)
    for (; count--; in.values += in.stride, out.values += out.stride)
        ALONG(size, GATE);
}

static void glu(sd_view in, sd_view out, size_t count, size_t size, const sd_normaliser *by)
{
    if (!by) {
        gate_rows(in, out, count, size, nullptr);
        return;
    }
    sd_normaliser own = *by;
    gate_rows(in, out, count, size, &own);
}

static float odds(float *scores, size_t size)
{
    enum { CHAINS = SD_LANES / WIDTH };
    vfloat peaks[CHAINS], total = {};
    memcpy(peaks, scores, sizeof peaks);
    for (size_t i = 0; i < size; i += SD_LANES)
        EACH (v, CHAINS)
            peaks[v] = vmax(peaks[v], load(scores + i + v * WIDTH));
    float highest = -INFINITY;
    for (int i = 0; i < SD_LANES; i++)
        highest = SD_MAX(highest, peaks[i / WIDTH][i % WIDTH]);
    for (size_t i = 0; i < size; i += WIDTH) {
        vfloat value = vexp2_to(load(scores + i) - highest, true);
        store(scores + i, value);
        total += value;
    }
    return sum_lanes(total);
}

const sd_demucs_kernels_table SD_AT_LEVEL(sd_demucs_kernels) = {
    .moments = moments, .normalise = normalise, .gelu = gelu, .glu = glu, .odds = odds};
