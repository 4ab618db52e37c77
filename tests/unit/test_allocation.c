/* Fails each of a job's allocations in turn. The job must say that it is out of memory and, as
 * LeakSanitizer checks, free all that it had. The linker sends our allocations through here. */
#include "tests/support/audio_files.h"
#include "tests/support/in_memory.h"

#include <stdlib.h>

static long allocations, doomed = -1;

// NOLINTBEGIN(bugprone-reserved-identifier,misc-use-internal-linkage): the linker's names
void *__real_malloc(size_t size), *__wrap_malloc(size_t size);
void *__real_calloc(size_t count, size_t size), *__wrap_calloc(size_t count, size_t size);
void *__real_realloc(void *old, size_t size), *__wrap_realloc(void *old, size_t size);

void *__wrap_malloc(size_t size)
{
    return allocations++ == doomed ? nullptr : __real_malloc(size);
}

void *__wrap_calloc(size_t count, size_t size)
{
    return allocations++ == doomed ? nullptr : __real_calloc(count, size);
}

void *__wrap_realloc(void *old, size_t size)
{
    return allocations++ == doomed ? nullptr : __real_realloc(old, size);
}
// NOLINTEND(bugprone-reserved-identifier,misc-use-internal-linkage)

static separated run_failing(const sd_signal *mix, int rate, bool files, const char *options,
                             long which)
{
    allocations = 0;
    doomed = which;
    separated run = (files ? separate_files_in_memory : separate_in_memory)(mix, rate, options,
                                                                            &(stemd_runtime){});
    doomed = -1;
    return run;
}

/* Fails an even sample of the allocations. `files` is 0 for one stereo file; those past the second
 * are silent. */
static void check_job(const char *options, int rate, double seconds, int files)
{
    enum { SAMPLE = 40 };
    sd_arena arena = {};
    sd_signal mix = make_mixture(&(sd_random){1}, 2, 2, (size_t)(seconds * rate), nullptr, &arena);
    for (int c = 2; c < files; c++, mix.channels++)
        mix.channel[c] = sd_arena_floats(&arena, mix.length);
    separated whole = run_failing(&mix, rate, files, options, -1);
    long count = allocations;
    assert_int_equal(whole.status, STEMD_OK);
    free_separated(&whole);
    for (long which = 0; which < count; which += 1 + count / trials(SAMPLE)) {
        separated run = run_failing(&mix, rate, files, options, which);
        if (run.status != STEMD_ERR_MEMORY || run.result)
            fail_msg("%s: allocation %ld of %ld gave status %d", options, which, count, run.status);
        free_separated(&run);
    }
    sd_arena_free(&arena);
}

static void every_stage_survives_running_out_of_memory(void **)
{
    check_job("stems=vocals,drums", 8000, 0.3, 0);
    check_job("method=wiener preset=paper", 8000, 0.3, 0);
    check_job("stems=speech,background output=mono", 8000, 0.3, 0);
    check_job("method=idlma iterations=2 refresh_every=1", 22050, 0.3, 0);
    check_job("method=duong iterations=2 refresh_every=1", 8000, 0.3, 0);
    check_job("iterations=1", 8000, 4, 2);
    check_job("iterations=1", 8000, 0.3, 9);
    check_job("method=fastmnmf sources=3 iterations=1", 8000, 0.3, 0);
    check_job("method=cacgmm sources=3 iterations=1", 8000, 0.3, 0);
    check_job("method=mnmf iterations=1", 8000, 0.3, 0);
    check_job("method=imm iterations=1", 8000, 0.3, 0);
    check_job("method=imm preset=paper iterations=1 min_f0=700", 8000, 0.3, 0);
}

int main()
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_stage_survives_running_out_of_memory),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
