#include "core/spatial/canceller_kernels.h"

#include "core/kernels/vector.h"

enum { TAPS = SD_CTF_TAPS, SEGMENT = SD_CTF_SEGMENT, TERMS = SD_CTF_TERMS };

INLINE vcomplex load_lanes(const sd_complex_lanes *from, int lane)
{
    return (vcomplex){load(from->re + lane), load(from->im + lane)};
}

INLINE vcomplex vconj(vcomplex value)
{
    return (vcomplex){value.re, -value.im};
}

INLINE vcomplex vadd_scaled(vcomplex sum, vfloat factor, vcomplex value)
{
    return (vcomplex){sum.re + factor * value.re, sum.im + factor * value.im};
}

/* Row i holds columns i to TAPS, the last of which is the right-hand side. Index it by column. */
INLINE vcomplex *row_of(vcomplex *terms, int i)
{
    return terms + i * (2 * TAPS + 1 - i) / 2;
}

INLINE vcomplex weighted_sum(vcomplex sum, const vfloat *weights, const vcomplex *values)
{
    vcomplex odd = {};
    EACH (pair, SEGMENT / 2) {
        sum = vadd_scaled(sum, weights[2 * pair], values[2 * pair]);
        odd = vadd_scaled(odd, weights[2 * pair + 1], values[2 * pair + 1]);
    }
    return (vcomplex){sum.re + odd.re, sum.im + odd.im};
}

/* terms = memory * earlier + one segment's statistics. Entries on one diagonal sum the same
 * products of the reference with itself, under shifted weights, so each product is found once. */
static void add_segment(const sd_ctf_fit *fit, size_t segment, int lane, vcomplex *earlier,
                        vcomplex *terms)
{
    vcomplex past[TAPS + SEGMENT], products[TAPS + SEGMENT], target[SEGMENT];
    vfloat weights[SEGMENT], memory = splat(fit->memory);
    size_t first = segment * SEGMENT;
    if (!fit->sounding[segment]) {
        for (int i = 0; terms != earlier && i < TERMS; i++)
            terms[i] = vadd_scaled((vcomplex){}, memory, earlier[i]);
        return;
    }
    for (int u = 0; u < TAPS + SEGMENT; u++)
        past[u] = load_lanes(fit->reference + first + 1 + u - TAPS, lane);
    for (int u = 0; u < SEGMENT; u++) {
        weights[u] = load(fit->weights[first + u].at + lane);
        target[u] = load_lanes(fit->target + first + u, lane);
    }
    for (int lag = 0; lag < TAPS; lag++) {
        for (int u = lag + 1; u < TAPS + SEGMENT; u++)
            products[u] = vadd_product((vcomplex){}, vconj(past[u]), past[u - lag]);
        for (int i = 0; i + lag < TAPS; i++)
            row_of(terms, i)[i + lag] =
                weighted_sum(vadd_scaled((vcomplex){}, memory, row_of(earlier, i)[i + lag]),
                             weights, products + TAPS - i);
        for (int u = 0; u < SEGMENT; u++)
            products[u] = vadd_product((vcomplex){}, vconj(past[TAPS + u - lag]), target[u]);
        row_of(terms, lag)[TAPS] = weighted_sum(
            vadd_scaled((vcomplex){}, memory, row_of(earlier, lag)[TAPS]), weights, products);
    }
}

/* LDL^H, in place. Overlapping frames make the matrix nearly singular, so in single precision it
 * needs diagonal loading, and a floor under each pivot. */
static void solve(vcomplex *terms, const float *precision, vcomplex *filter)
{
    const float loading = 2e-5F, least_pivot = 1e-5F;
    vfloat inverse[TAPS];
    for (int i = 0; i < TAPS; i++) {
        vcomplex *row = row_of(terms, i);
        vfloat diagonal = row[i].re = row[i].re * (1 + loading) + precision[i];
        for (int k = 0; k < i; k++) {
            const vcomplex *above = row_of(terms, k);
            vcomplex factor = {-above[i].re * inverse[k], above[i].im * inverse[k]};
            for (int j = i; j <= TAPS; j++)
                row[j] = vadd_product(row[j], factor, above[j]);
        }
        inverse[i] = 1 / vmax(row[i].re, least_pivot * diagonal);
    }
    for (int i = TAPS - 1; i >= 0; i--) {
        const vcomplex *row = row_of(terms, i);
        vcomplex known = {};
        for (int j = i + 1; j < TAPS; j++)
            known = vadd_product(known, row[j], filter[j]);
        filter[i] = (vcomplex){(row[TAPS].re - known.re) * inverse[i],
                               (row[TAPS].im - known.im) * inverse[i]};
    }
}

INLINE void subtract(const sd_ctf_fit *fit, size_t frame, int lane, const vcomplex *filter,
                     float share)
{
    vcomplex sums[2] = {};
    for (int tap = 0; tap < TAPS; tap += 2)
        EACH (i, 2)
            sums[i] = vadd_product(sums[i], filter[tap + i],
                                   load_lanes(fit->reference + frame + 1 - tap - i, lane));
    sd_complex_lanes *target = fit->target + frame;
    store(target->re + lane, load(target->re + lane) - share * (sums[0].re + sums[1].re));
    store(target->im + lane, load(target->im + lane) - share * (sums[0].im + sums[1].im));
}

static void cancel_fixed(const sd_ctf_fit *fit, int lane)
{
    vcomplex terms[TERMS] = {}, filter[TAPS];
    for (size_t segment = 0; segment < fit->segments; segment++)
        add_segment(fit, segment, lane, terms, terms);
    solve(terms, fit->precision, filter);
    for (int tap = 0; tap < TAPS; tap++)
        fit->tap_power[tap] += sum_lanes(vnorm(filter[tap]));
    for (size_t frame = 0; frame < fit->segments * SEGMENT; frame++)
        subtract(fit, frame, lane, filter, 1);
}

/* A recursion forwards and one backwards weigh the statistics by memory^distance. Each frame then
 * takes from the filters of the two segments whose middles are nearest. */
static void cancel_varying(const sd_ctf_fit *fit, int lane)
{
    size_t segments = fit->segments;
    vcomplex *forward = fit->scratch, *filters = forward + segments * TERMS, sum[TERMS] = {};
    for (size_t segment = 0; segment < segments; segment++)
        add_segment(fit, segment, lane, segment ? forward + (segment - 1) * TERMS : sum,
                    forward + segment * TERMS);
    for (size_t segment = segments; segment-- > 0;) {
        vcomplex *terms = forward + segment * TERMS;
        vfloat own = splat(segment + 1 < segments ? 1 - fit->memory * fit->memory : 1);
        for (int i = 0; i < TERMS; i++)
            terms[i] = sum[i] =
                vadd_scaled(vadd_scaled((vcomplex){}, own, terms[i]), splat(fit->memory), sum[i]);
        /* Its neighbours' frames use it too. */
        if (fit->sounding[segment - SD_MIN(segment, 1)] || fit->sounding[segment] ||
            fit->sounding[SD_MIN(segment + 1, segments - 1)])
            solve(terms, fit->precision, filters + segment * TAPS);
    }
    for (size_t frame = 0; frame < segments * SEGMENT; frame++) {
        if (!fit->sounding[frame / SEGMENT])
            continue;
        size_t later = (frame + SEGMENT / 2) / SEGMENT;
        float share = ((float)((frame + SEGMENT / 2) % SEGMENT) + 0.5F) / SEGMENT;
        subtract(fit, frame, lane, filters + (later - SD_MIN(later, 1)) * TAPS, 1 - share);
        subtract(fit, frame, lane, filters + SD_MIN(later, segments - 1) * TAPS, share);
    }
}

static void cancel(const sd_ctf_fit *fit)
{
    for (int lane = 0; lane < SD_LANES; lane += WIDTH)
        (fit->memory == 1 ? cancel_fixed : cancel_varying)(fit, lane);
}

const sd_canceller_kernels_table SD_AT_LEVEL(sd_canceller_kernels) = {.cancel = cancel};
