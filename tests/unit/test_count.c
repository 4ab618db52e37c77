/* Counting sources from bearings, on seeded clouds with a known answer. */
#include "core/scene/count.h"
#include "tests/support/audio_files.h"

static void add_cloud(sd_bearings *all, sd_random *random, int count, double delay, double spread,
                      double balance)
{
    for (int i = 0; i < count; i++) {
        sd_bearing *item = &all->items[all->count++];
        *item = (sd_bearing){};
        item->delay[1] = (float)(delay + spread * sd_random_normal(random));
        item->balance[1] = (float)(balance + 0.03 * sd_random_normal(random));
    }
}

static void clouds_are_counted_and_strays_are_not(void **)
{
    for (uint64_t seed = 0; seed < 40; seed++) {
        sd_random random = {seed};
        sd_bearings all = {.channels = 2};
        int sources = 1 + (int)(seed % 5);
        for (int n = 0; n < sources; n++)
            add_cloud(&all, &random, 20 + (int)sd_random_below(&random, 50), 150.0 * n - 300, 12,
                      0);
        add_cloud(&all, &random, 10, 0, 5000, 0);
        sd_count count = sd_count_sources(&all);
        assert_int_equal(count.sources, sources);
        assert_false(count.close);
    }
}

static void a_talker_who_moves_is_one(void **)
{
    sd_random random = {1};
    sd_bearings all = {.channels = 2};
    for (int step = 0; step < 100; step++)
        add_cloud(&all, &random, 4, 200 + 1.5 * step, 8, 0.1);
    assert_int_equal(sd_count_sources(&all).sources, 1);
}

static void a_coincident_pair_counts_by_level_and_is_not_close(void **)
{
    sd_random random = {2};
    sd_bearings all = {.channels = 2};
    add_cloud(&all, &random, 200, 0, 5, 0.8);
    add_cloud(&all, &random, 100, 0, 5, -0.7);
    sd_count count = sd_count_sources(&all);
    assert_true(count.sources == 2 && !count.close && !count.delayed);
}

static void close_microphones_count_by_level_whatever_the_delays(void **)
{
    sd_random random = {3};
    sd_bearings all = {.channels = 2};
    add_cloud(&all, &random, 100, 3000, 10, 0.85);
    add_cloud(&all, &random, 100, 7000, 10, 0.85);
    add_cloud(&all, &random, 100, -3000, 10, -0.85);
    sd_count count = sd_count_sources(&all);
    assert_true(count.sources == 2 && count.close);
}

int main()
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(clouds_are_counted_and_strays_are_not),
        cmocka_unit_test(a_talker_who_moves_is_one),
        cmocka_unit_test(a_coincident_pair_counts_by_level_and_is_not_close),
        cmocka_unit_test(close_microphones_count_by_level_whatever_the_delays),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
