/* Vector types and functions for kernels. Only for files named *_kernels.c, which mk/kernels.mk
 * compiles once for each CPU level, with SD_LEVEL set to the level's name. */
#ifndef SD_VECTOR_H
#define SD_VECTOR_H

#include "core/base/base.h"

#include <string.h>

#ifndef SD_LEVEL
#define SD_LEVEL plain
#endif
#define SD_PASTE(name, level) name##_##level
#define SD_PASTE_EXPANDED(name, level) SD_PASTE(name, level)
/* The name of this level's copy of a kernel table. */
#define SD_AT_LEVEL(name) SD_PASTE_EXPANDED(name, SD_LEVEL)

/* ZIP(0) and ZIP(1) are the shuffles that interleave two vectors' low and high halves;
 * UNZIP(0) and UNZIP(1) take their even and their odd lanes. PAIRS(f) lists f(0), f(2) and so on.
 */
#define UNZIP_4(lane) (lane), (lane) + 2, (lane) + 4, (lane) + 6
#define ZIP_2(lane) (lane), (lane) + WIDTH, (lane) + 1, (lane) + 1 + WIDTH
#define ZIP_4(lane) ZIP_2(lane), ZIP_2((lane) + 2)
#if defined __AVX512F__
enum { WIDTH = 16 };
#define ZIP(half) ZIP_4(8 * (half)), ZIP_4(8 * (half) + 4)
#define UNZIP(odd) UNZIP_4(odd), UNZIP_4((odd) + 8), UNZIP_4((odd) + 16), UNZIP_4((odd) + 24)
#define PAIRS(f) f(0), f(2), f(4), f(6), f(8), f(10), f(12), f(14)
#elif defined __AVX2__
enum { WIDTH = 8 };
#define ZIP(half) ZIP_4(4 * (half))
#define UNZIP(odd) UNZIP_4(odd), UNZIP_4((odd) + 8)
#define PAIRS(f) f(0), f(2), f(4), f(6)
#else
enum { WIDTH = 4 };
#define ZIP(half) ZIP_2(2 * (half))
#define UNZIP(odd) UNZIP_4(odd)
#define PAIRS(f) f(0), f(2)
#endif

#if defined __AVX512F__ || defined __aarch64__
enum { REGISTERS = 32 };
#else
enum { REGISTERS = 16 };
#endif

#define INLINE [[gnu::always_inline, maybe_unused]] static inline

/* A loop that unrolls fully when `count` is a constant, so that arrays can live in registers. */
#define EACH(index, count)                                                                         \
    _Pragma("GCC unroll 8") for (int(index) = 0; (index) < (count); (index)++)

/* Expands CALL(size) with a constant for the usual channel counts, and a variable for the rest. */
#define WITH_CONSTANT_SIZE(size, CALL)                                                             \
    if ((size) == 2)                                                                               \
        CALL(2);                                                                                   \
    else if ((size) == 3)                                                                          \
        CALL(3);                                                                                   \
    else if ((size) == 4)                                                                          \
        CALL(4);                                                                                   \
    else                                                                                           \
        CALL(SD_MIN(size, STEMD_MAX_MICROPHONES))

typedef float vfloat __attribute__((vector_size(WIDTH * sizeof(float))));
typedef int32_t vint __attribute__((vector_size(WIDTH * sizeof(float))));
typedef uint32_t vword __attribute__((vector_size(WIDTH * sizeof(float))));

INLINE vfloat load(const float *from)
{
    vfloat value;
    memcpy(&value, from, sizeof value);
    return value;
}

INLINE void store(float *to, vfloat value)
{
    memcpy(to, &value, sizeof value);
}

INLINE vfloat splat(float value)
{
    return value - (vfloat){};
}

INLINE float sum_lanes(vfloat value)
{
#if defined __AVX512F__
    __auto_type eight = __builtin_shufflevector(value, value, 0, 1, 2, 3, 4, 5, 6, 7) +
                        __builtin_shufflevector(value, value, 8, 9, 10, 11, 12, 13, 14, 15);
#else
    vfloat eight = value;
#endif
#if defined __AVX2__
    __auto_type four = __builtin_shufflevector(eight, eight, 0, 1, 2, 3) +
                       __builtin_shufflevector(eight, eight, 4, 5, 6, 7);
#else
    vfloat four = eight;
#endif
    four += __builtin_shufflevector(four, four, 2, 3, 0, 1);
    return four[0] + four[1];
}

typedef struct {
    vfloat re, im;
} vcomplex;

INLINE vcomplex load_interleaved(const float *from)
{
    vfloat low = load(from), high = load(from + WIDTH);
    return (vcomplex){__builtin_shufflevector(low, high, UNZIP(0)),
                      __builtin_shufflevector(low, high, UNZIP(1))};
}

INLINE void store_interleaved(float *to, vcomplex value)
{
    store(to, __builtin_shufflevector(value.re, value.im, ZIP(0)));
    store(to + WIDTH, __builtin_shufflevector(value.re, value.im, ZIP(1)));
}

/* These work on interleaved complex numbers as they lie, which spares shuffles across lanes. */
#define SWAPPED(lane) (lane) + 1, (lane)
#define REAL_TWICE(lane) (lane), (lane)
#define IMAGINARY_TWICE(lane) (lane) + 1, (lane) + 1
#define MIRRORED(lane) WIDTH - 2 - (lane), WIDTH - 1 - (lane)
#define CONJUGATING(lane) 1, -1

INLINE vfloat pairs_conjugated(vfloat value)
{
    return value * (vfloat){PAIRS(CONJUGATING)};
}

INLINE vfloat pairs_reversed(vfloat value)
{
    return __builtin_shufflevector(value, value, PAIRS(MIRRORED));
}

/* sum + a b, or with `conjugates`, sum + a conj(b). */
INLINE vfloat pairs_add_product(vfloat sum, vfloat a, vfloat b, bool conjugates)
{
    vfloat turned = pairs_conjugated(__builtin_shufflevector(a, a, PAIRS(SWAPPED))),
           imaginary = __builtin_shufflevector(b, b, PAIRS(IMAGINARY_TWICE));
    sum += a * __builtin_shufflevector(b, b, PAIRS(REAL_TWICE));
    return conjugates ? sum + turned * imaginary : sum - turned * imaginary;
}

/* sum + a b */
INLINE vcomplex vadd_product(vcomplex sum, vcomplex a, vcomplex b)
{
    return (vcomplex){sum.re + a.re * b.re - a.im * b.im, sum.im + a.re * b.im + a.im * b.re};
}

INLINE vfloat vnorm(vcomplex value)
{
    return value.re * value.re + value.im * value.im;
}

INLINE vfloat choose(vint condition, vfloat yes, vfloat no)
{
    return (vfloat)((condition & (vint)yes) | (~condition & (vint)no));
}

/* The operations that C's vector extension lacks. Every arm64 processor has NEON, so there the
 * plain level is the vector one. */
#if defined __AVX512F__
#include <immintrin.h>
#define NATIVE(operation) _mm512_##operation##_ps
#elif defined __AVX2__
#include <immintrin.h>
#define NATIVE(operation) _mm256_##operation##_ps
#elif defined __aarch64__
#include <arm_neon.h>
#define NATIVE(operation) NEON_##operation
#define NEON_max vmaxnmq_f32
#define NEON_min vminnmq_f32
#define NEON_sqrt vsqrtq_f32
#endif

INLINE vfloat vmax(vfloat a, vfloat b)
{
#ifdef NATIVE
    return NATIVE(max)(a, b);
#else
    return choose(a > b, a, b);
#endif
}

INLINE vfloat vmin(vfloat a, vfloat b)
{
#ifdef NATIVE
    return NATIVE(min)(a, b);
#else
    return choose(a < b, a, b);
#endif
}

INLINE vfloat vsqrt(vfloat value)
{
#ifdef NATIVE
    return NATIVE(sqrt)(value);
#else
    for (int i = 0; i < WIDTH; i++)
        value[i] = __builtin_sqrtf(value[i]);
    return value;
#endif
}

/* For positive normal numbers; within 2e-7, plus the result's own rounding. */
INLINE vfloat vlog2(vfloat value)
{
    enum { SQRT_HALF_BITS = 0x3f3504f3, MANTISSA_BITS = 23 };
    vint exponent = ((vint)value - SQRT_HALF_BITS) >> MANTISSA_BITS;
    vfloat mantissa = (vfloat)((vint)value - exponent * (1 << MANTISSA_BITS));
    /* ln m = 2 atanh z, with m in [0.707, 1.414] and so |z| < 0.172. */
    vfloat z = (mantissa - 1) / (mantissa + 1), z2 = z * z;
    vfloat series = 2.88539008F + z2 * (0.96179669F + z2 * (0.57707802F + z2 * 0.42198F));
    return __builtin_convertvector(exponent, vfloat) + z * series;
}

/* Within 2e-7 relative, or with `rough` 4e-6; saturates at 2^-125 and 2^126. */
INLINE vfloat vexp2_to(vfloat value, bool rough)
{
    const float rounder = 0x1.8p23F; /* adding it leaves the nearest integer in the low bits */
    value = vmin(vmax(value, splat(-125)), splat(126));
    vfloat shifted = value + rounder, f = value - (shifted - rounder);
    vfloat series = 1.33989e-3F + f * 1.54035e-4F;
    series = 0.24022651F + f * (5.5503490e-2F + f * (9.618129e-3F + f * series));
    series = 1 + f * (0.69314718F + f * series);
    if (rough)
        series = 1 + f * (0.69312420F + f * (0.24024099F + f * (5.5906423e-2F + f * 9.582853e-3F)));
    return (vfloat)((vword)series + ((vword)shifted << 23));
}

INLINE vfloat vexp2(vfloat value)
{
    return vexp2_to(value, false);
}

#endif
