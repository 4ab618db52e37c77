/* The store's promises. Runs on a folder, or on the s3:// URL in STEMD_TEST_STORAGE. */
#include <glib.h>
#include <unistd.h>

#include "server/store/store.h"
#include "server/support/blocking.h"
#include "tests/support/audio_files.h"

enum { PART_BYTES = 5 << 20, LARGE = 2 * PART_BYTES + 1234 }; /* S3's least part size */

static store *files;
static failure why;
static char content[LARGE], buffer[LARGE];

static int set_up(void **state)
{
    s3_settings s3 = {.url = getenv("STEMD_TEST_STORAGE"),
                      .endpoint = getenv("AWS_ENDPOINT_URL"),
                      .region = "us-east-1",
                      .part_bytes = PART_BYTES};
    sd_random random = {1};
    for (size_t i = 0; i < LARGE; i++)
        content[i] = (char)sd_random_bits(&random);
    enter_scratch_folder(state);
    files = s3.url ? s3_store_open(&s3, &why) : folder_store_open("store", &why);
    return files == nullptr;
}

static int tear_down(void **state)
{
    files->close(files);
    return leave_scratch_folder(state);
}

static void put(const char *key, size_t size)
{
    assert_true(g_file_set_contents("source", content, (gssize)size, nullptr));
    if (!files->put(files, key, "source", nullptr, &why))
        fail_msg("%s", why.message);
    unlink("source");
}

static bool read_range(const char *key, int64_t offset, size_t size)
{
    store_reader *reader = files->open(files, key, offset, (int64_t)size);
    size_t done = 0;
    for (size_t got = 1; got && done < size; done += got)
        got = reader->read(reader, buffer + done, MIN(size - done, 100003), &why);
    reader->close(reader);
    return done == size;
}

static void what_is_put_comes_back_whole_and_in_ranges(void **)
{
    static const size_t sizes[] = {0, 100, LARGE};
    for (size_t i = 0; i < SD_COUNT(sizes); i++) {
        put("job/1/a.wav", sizes[i]); /* over the one before, as a retry would */
        assert_true(files->fetch(files, "job/1/a.wav", "copy", nullptr, &why));
        g_autofree char *copy = nullptr;
        size_t size;
        assert_true(g_file_get_contents("copy", &copy, &size, nullptr));
        assert_int_equal(size, sizes[i]);
        assert_true(memcmp(copy, content, size) == 0);
        unlink("copy");
    }
    assert_true(read_range("job/1/a.wav", 7, LARGE - 7));
    assert_true(memcmp(buffer, content + 7, LARGE - 7) == 0);
    assert_true(read_range("job/1/a.wav", PART_BYTES - 10, 20));
    assert_memory_equal(buffer, content + PART_BYTES - 10, 20);
    assert_false(read_range("job/1/a.wav", LARGE - 10, 20));
}

static void removal_takes_one_folder_and_no_more(void **)
{
    static const char *const doomed[] = {"job/1/a", "job/1/b", "job/1/c", "job/1/deep/d"};
    for (size_t i = 0; i < SD_COUNT(doomed); i++)
        put(doomed[i], 1);
    put("job/10/a", 1);
    assert_true(files->remove(files, "job/1", &why));
    assert_true(files->remove(files, "job/1", &why));
    for (size_t i = 0; i < SD_COUNT(doomed); i++) {
        assert_false(store_has(files, doomed[i], &why));
        assert_int_equal(why.code, FAIL_NOT_FOUND);
    }
    assert_false(files->fetch(files, doomed[0], "copy", nullptr, &why));
    assert_int_equal(why.code, FAIL_NOT_FOUND);
    assert_int_not_equal(access("copy", F_OK), 0);
    assert_true(store_has(files, "job/10/a", &why));
}

static void read_a_byte(void *fd, const atomic_bool *)
{
    char byte;
    *(int *)fd = (int)read(*(int *)fd, &byte, 1);
}

static void a_call_that_hangs_is_left_behind(void **)
{
    int ends[2];
    assert_int_equal(pipe(ends), 0);
    assert_false(blocking_run(read_a_byte, g_memdup2(ends, sizeof *ends), nullptr, 0.01));
    assert_int_equal(write(ends[1], "ab", 2), 2);
    g_autofree int *answer = g_memdup2(ends, sizeof *ends);
    assert_true(blocking_run(read_a_byte, answer, nullptr, 60));
    assert_int_equal(*answer, 1);
}

int main()
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(what_is_put_comes_back_whole_and_in_ranges),
        cmocka_unit_test(removal_takes_one_folder_and_no_more),
        cmocka_unit_test(a_call_that_hangs_is_left_behind),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
