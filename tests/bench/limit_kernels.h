/* Loops that do nothing but arithmetic, or nothing but read, to find the machine's limits. */
#ifndef LIMIT_KERNELS_H
#define LIMIT_KERNELS_H

#include "core/kernels/cpu.h"

#include <stddef.h>

typedef struct {
    /* About `count` independent multiply-adds. */
    float (*calculate)(size_t count);
    /* Adds up `count` floats, a multiple of 8 SD_LANES. */
    float (*read)(const float *values, size_t count);
} limit_kernels_table;

SD_DECLARE_KERNELS(limit_kernels)

#endif
