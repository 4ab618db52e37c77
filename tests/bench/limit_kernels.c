#include "tests/bench/limit_kernels.h"

#include "core/kernels/vector.h"

static float calculate(size_t count)
{
    enum { SETS = 2, CHAINS = 6 };
    vfloat sums[SETS][CHAINS], total = {};
    for (int i = 0; i < SETS * CHAINS; i++)
        sums[i / CHAINS][i % CHAINS] = splat((float)(count + i));
    for (size_t done = 0; done < count; done += SETS * CHAINS * WIDTH)
        EACH (set, SETS)
            EACH (i, CHAINS)
                sums[set][i] = sums[set][i] * 0.999F + 1;
    for (int i = 0; i < SETS * CHAINS; i++)
        total += sums[i / CHAINS][i % CHAINS];
    return sum_lanes(total);
}

static float read_all(const float *values, size_t count)
{
    vfloat sums[8] = {}, total = {};
    for (size_t at = 0; at < count; at += 8 * WIDTH)
        EACH (i, 8)
            sums[i] += load(values + at + i * WIDTH);
    EACH (i, 8)
        total += sums[i];
    return sum_lanes(total);
}

const limit_kernels_table SD_AT_LEVEL(limit_kernels) = {calculate, read_all};
