/* Which CPU level's kernels run.
 *
 * A module with hot loops keeps them in <name>_kernels.c, written with core/kernels/vector.h, and
 * ends that file with `const <name>_table SD_AT_LEVEL(<name>) = {...}`. Its header declares the
 * table's type, then says SD_DECLARE_KERNELS(<name>). Callers write <name>()->kernel(...). */
#ifndef SD_CPU_H
#define SD_CPU_H

typedef enum { SD_CPU_PLAIN, SD_CPU_AVX2, SD_CPU_AVX512 } sd_cpu;

/* The best level that this machine runs, or a lower one named in the STEMD_CPU variable. */
sd_cpu sd_cpu_level();

#ifdef __x86_64__
#define SD_PICK_KERNELS(name, level)                                                               \
    ((level) == SD_CPU_AVX512 ? &name##_avx512                                                     \
     : (level) == SD_CPU_AVX2 ? &name##_avx2                                                       \
                              : &name##_plain)
#else
#define SD_PICK_KERNELS(name, level) ((void)(level), &name##_plain)
#endif

/* <name>_at(level) is for tests, and needs level <= sd_cpu_level(). */
#define SD_DECLARE_KERNELS(name)                                                                   \
    extern const name##_table name##_plain, name##_avx2, name##_avx512;                            \
    static inline const name##_table *name##_at(sd_cpu level)                                      \
    {                                                                                              \
        return SD_PICK_KERNELS(name, level);                                                       \
    }                                                                                              \
    static inline const name##_table *name()                                                       \
    {                                                                                              \
        return name##_at(sd_cpu_level());                                                          \
    }

#endif
