#include "core/kernels/cpu.h"

#include "core/base/base.h"

#include <pthread.h>
#include <stdlib.h>

static sd_cpu level = SD_CPU_PLAIN;

static void detect_level()
{
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
        level = SD_CPU_AVX2;
    if (level && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
        __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw") &&
        __builtin_cpu_supports("avx512vnni"))
        level = SD_CPU_AVX512;
#endif
    const char *name = getenv("STEMD_CPU");
    int cap = name ? sd_list_find("plain,avx2,avx512", name) : -1;
    if (cap >= 0 && cap < (int)level)
        level = (sd_cpu)cap;
}

sd_cpu sd_cpu_level()
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, detect_level);
    return level;
}
