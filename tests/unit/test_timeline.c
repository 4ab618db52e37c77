/* Clocks, on seeded random sets of recorders that drop samples. */
#include "core/timeline/clock.h"
#include "tests/support/audio_files.h"

#include <math.h>

enum { RECORDERS = 4, MOMENTS = 5, APART = 100 };

/* Each may drop samples at true times APART, 2 APART and so on, several of them at once. */
typedef struct {
    double start, speed, dropped[MOMENTS];
} recorder;

static double own_time(const recorder *self, double time)
{
    double lost = 0;
    for (int i = 0; i < MOMENTS && APART * (i + 1) < time; i++)
        lost += self->dropped[i];
    return (time - self->start - lost) * self->speed;
}

static sd_relation true_relation(const recorder *first, const recorder *second)
{
    sd_relation relation = {.related = true, .speed = second->speed / first->speed, .jumps = -1};
    for (int i = 0; i <= MOMENTS; i++) {
        double time = APART * (i + 0.5);
        if (i && first->dropped[i - 1] == second->dropped[i - 1])
            continue;
        relation.starts[++relation.jumps] = i ? own_time(second, APART * i) * SD_TIMING_RATE : 0;
        relation.lags[relation.jumps] =
            (own_time(second, time) / relation.speed - own_time(first, time)) * SD_TIMING_RATE;
    }
    return relation;
}

static void every_recorder_puts_one_moment_at_one_common_time(void **)
{
    static sd_clock clocks[RECORDERS];
    for (uint64_t trial = 0; trial < 300; trial++) {
        sd_random random = {trial};
        recorder all[RECORDERS];
        for (int k = 0; k < RECORDERS; k++) {
            all[k].start = sd_random_uniform(&random, 0, 30);
            all[k].speed = 1 + sd_random_uniform(&random, -3e-4, 3e-4);
            for (int i = 0; i < MOMENTS; i++)
                all[k].dropped[i] = sd_random_chance(&random, 0.3) ? 0.5 * (i + 1) : 0;
        }
        clocks[0] = sd_common_clock();
        for (int k = 1; k < RECORDERS; k++) {
            int parent = (int)sd_random_below(&random, k);
            sd_relation relation = true_relation(&all[parent], &all[k]);
            sd_place_clock(clocks, (1U << k) - 1, parent, k, &relation);
        }
        for (int i = 0; i <= MOMENTS; i++) {
            double time = APART * (i + 0.5), common = sd_common_time(clocks, own_time(all, time));
            for (int k = 0; k < RECORDERS; k++) {
                assert_true(fabs(sd_common_time(&clocks[k], own_time(&all[k], time)) - common) <
                            1e-6);
                assert_true(fabs(sd_own_time(&clocks[k], common) - own_time(&all[k], time)) < 1e-6);
            }
        }
    }
}

int main()
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_recorder_puts_one_moment_at_one_common_time),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
