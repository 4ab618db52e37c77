#include <math.h>

#include "server/support/system.h"
#include "tests/support/audio_files.h"

static void the_tightest_limit_up_to_the_root_counts(void **)
{
    run_shell("mkdir -p pod/box && echo max > pod/box/memory.max && echo 2000 > pod/memory.max &&"
              "echo 9000 > memory.max && echo 150000 100000 > pod/box/cpu.max &&"
              "echo max 100000 > pod/cpu.max && echo -1 > cpu.cfs_quota_us");
    assert_true(cgroup_limit(".", "/pod/box", "memory.max") == 2000);
    assert_true(cgroup_limit(".", "/pod/box", "cpu.max") == 1.5);
    assert_true(isinf(cgroup_limit(".", "/pod", "cpu.max")));
    assert_true(isinf(cgroup_limit(".", "/", "cpu.cfs_quota_us")));
    /* A container may be told the host's name for its group, and see that group as the root. */
    assert_true(cgroup_limit(".", "/docker/1234", "memory.max") == 9000);
}

int main()
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(the_tightest_limit_up_to_the_root_counts)};
    return cmocka_run_group_tests(tests, enter_scratch_folder, leave_scratch_folder);
}
