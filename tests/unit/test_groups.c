#include "core/plan/groups.h"
#include "tests/support/audio_files.h"

static sd_affinity random_affinity(sd_random *random)
{
    sd_affinity affinity = {.tracks = 9 + (int)sd_random_below(random, STEMD_MAX_CHANNELS - 8)};
    for (int k = 0; k < affinity.tracks; k++) {
        affinity.peaks[k] = sd_random_below(random, 10) > 0;
        for (int j = 0; j < k; j++)
            if (affinity.peaks[j] && affinity.peaks[k] && sd_random_below(random, 3) == 0)
                affinity.coherence[j][k] = affinity.coherence[k][j] =
                    sd_random_uniform(random, 0.002, 0.03);
    }
    return affinity;
}

static void each_related_track_has_one_group_that_holds_its_nearest(void **)
{
    for (uint64_t seed = 0; seed < 300; seed++) {
        sd_affinity affinity = random_affinity(&(sd_random){seed});
        sd_grouping grouping;
        assert_int_equal(sd_plan_groups(&affinity, &grouping, &(stemd_error){}), STEMD_OK);
        for (int k = 0; k < affinity.tracks; k++) {
            int nearest = k, owners = 0;
            for (int j = 0; j < affinity.tracks; j++)
                nearest = affinity.coherence[k][j] > affinity.coherence[k][nearest] ? j : nearest;
            for (const sd_group *group = grouping.groups; group < grouping.groups + grouping.count;
                 group++) {
                assert_in_range(__builtin_popcount(group->members), 2, STEMD_MAX_MICROPHONES);
                if (!(group->owned >> k & 1))
                    continue;
                owners++;
                assert_true(group->members >> k & group->members >> nearest & 1);
            }
            assert_int_equal(owners, nearest != k);
            assert_int_equal(grouping.roles[k],
                             affinity.peaks[k] ? SD_ROLE_UNRELATED : SD_ROLE_DEAD);
        }
    }
}

int main()
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_related_track_has_one_group_that_holds_its_nearest),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
