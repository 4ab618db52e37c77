#include "core/kernels/product_kernels.h"

#include "core/kernels/vector.h"

#include <math.h>

/* A block of the product stays in registers: enough sums to keep every multiplier busy. */
enum { BLOCK_ROWS = 6, BLOCK_SPAN = REGISTERS / 8 };
#define PANEL SD_MAX(BLOCK_SPAN *WIDTH, SD_LANES)

INLINE vfloat splat_word(const float *word)
{
    int32_t bits;
    memcpy(&bits, word, sizeof bits);
    return (vfloat)(bits - (vint){});
}

/* In each lane, adds the products of the low halves and of the high halves. */
INLINE vint add_pair_products(vint sum, vint a, vint b)
{
#if defined __AVX512F__
    return (vint)_mm512_dpwssd_epi32((__m512i)sum, (__m512i)a, (__m512i)b);
#elif defined __AVX2__
    sum += (vint)_mm256_madd_epi16((__m256i)a, (__m256i)b);
    __asm__("" : "+x"(sum)); /* or gcc multiplies ahead of its sums, and runs out of registers */
    return sum;
#else
    vint a_low = ((a & 0xffff) ^ 0x8000) - 0x8000, b_low = ((b & 0xffff) ^ 0x8000) - 0x8000;
    return sum + a_low * b_low + (a >> 16) * (b >> 16);
#endif
}

INLINE void multiply_block(const sd_operands *p, bool fixed, int rows, int span, size_t row,
                           size_t column)
{
    vfloat sums[BLOCK_ROWS][BLOCK_SPAN] = {};
    vint whole_sums[BLOCK_ROWS][BLOCK_SPAN] = {};
    const float *a = p->a + row * p->a_stride, *b = p->b + column;
    for (const float *end = a + p->inner; a < end; a++, b += p->b_stride) {
        vfloat from_b[BLOCK_SPAN];
        EACH (v, span)
            from_b[v] = load(b + v * WIDTH);
        EACH (r, rows) {
            vfloat from_a = splat_word(a + r * p->a_stride);
            EACH (v, span)
                if (fixed)
                    whole_sums[r][v] =
                        add_pair_products(whole_sums[r][v], (vint)from_a, (vint)from_b[v]);
                else
                    sums[r][v] += from_a * from_b[v];
        }
    }
    EACH (v, span) {
        size_t at = column + v * WIDTH;
        vfloat bias = p->bias ? load(p->bias + at) : splat(0);
        EACH (r, rows) {
            vfloat sum = fixed ? __builtin_convertvector(whole_sums[r][v], vfloat) *
                                     p->row_scales[row + r] * load(p->column_scales + at)
                               : sums[r][v];
            store(p->out + (row + r) * p->out_stride + at, sum + bias);
        }
    }
}

INLINE void multiply_rows(const sd_operands *p, bool fixed, int rows, size_t row)
{
    size_t column = 0;
    for (; column + BLOCK_SPAN * WIDTH <= p->columns; column += BLOCK_SPAN * WIDTH)
        multiply_block(p, fixed, rows, BLOCK_SPAN, row, column);
    /* Only the widest vectors leave any over. */
    if (PANEL > SD_LANES && column + 2 * WIDTH <= p->columns) {
        multiply_block(p, fixed, rows, 2, row, column);
        column += 2 * WIDTH;
    }
    if (PANEL > SD_LANES && column < p->columns)
        multiply_block(p, fixed, rows, 1, row, column);
}

INLINE void multiply_all(const sd_operands *p, bool fixed)
{
    size_t row = 0;
    /* The last eight rows go faster as two fours than as six and two. */
    for (; row + BLOCK_ROWS <= p->rows && row + 8 != p->rows; row += BLOCK_ROWS)
        multiply_rows(p, fixed, BLOCK_ROWS, row);
    for (; row + 4 <= p->rows; row += 4)
        multiply_rows(p, fixed, 4, row);
    for (; row < p->rows; row++)
        multiply_rows(p, fixed, 1, row);
}

static void multiply(const sd_operands *product)
{
    sd_operands own = *product; /* which no store to `out` can change */
    if (own.row_scales)
        multiply_all(&own, true);
    else
        multiply_all(&own, false);
}

static void quantise(const float *in, size_t stride, size_t rows, size_t size, float *out,
                     float *scales)
{
    const float rounder = 0x1.8p23F; /* adding it leaves the nearest integer in the low bits */
    for (size_t row = 0; row < rows; row++, in += stride, out += size / 2) {
        const float *high = in + size / 2;
        vfloat squares[4] = {};
        size_t i = 0;
        for (; i + 4 * WIDTH <= size; i += 4 * WIDTH)
            EACH (v, 4)
                squares[v] += load(in + i + v * WIDTH) * load(in + i + v * WIDTH);
        for (; i < size; i += WIDTH)
            squares[0] += load(in + i) * load(in + i);
        float length = sqrtf(sum_lanes(squares[0] + squares[1] + squares[2] + squares[3]) + 1e-30F),
              gain = SD_FIXED_LENGTH / length;
        scales[row] = length * (1.0F / SD_FIXED_LENGTH);
        for (i = 0; i < size / 2; i += WIDTH) {
            size_t at = SD_MIN(i, size / 2 - WIDTH); /* the last vector may overlap */
            store(out + at, (vfloat)(((vword)(load(in + at) * gain + rounder) & 0xffff) |
                                     (vword)(load(high + at) * gain + rounder) << 16));
        }
    }
}

const sd_product_kernels_table SD_AT_LEVEL(sd_product_kernels) = {
    .multiply = multiply, .quantise = quantise, .panel = PANEL};
