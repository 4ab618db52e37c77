#include "core/base/base.h"

#include <math.h>

uint64_t sd_random_bits(sd_random *random)
{
    uint64_t bits = random->state += 0x9e3779b97f4a7c15U;
    bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9U;
    bits = (bits ^ (bits >> 27)) * 0x94d049bb133111ebU;
    return bits ^ (bits >> 31);
}

double sd_random_uniform(sd_random *random, double low, double high)
{
    return low + (high - low) * (double)(sd_random_bits(random) >> 11) * 0x1p-53;
}

size_t sd_random_below(sd_random *random, size_t bound)
{
    return bound ? sd_random_bits(random) % bound : 0;
}

double sd_random_normal(sd_random *random)
{
    double radius = sqrt(-2 * log(1 - sd_random_uniform(random, 0, 1)));
    return radius * cos(sd_random_uniform(random, 0, 2 * M_PI));
}
