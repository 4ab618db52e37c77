/* The store's promises. Runs on a folder, or on the s3:// URL in STEMD_TEST_STORAGE. */
#include <glib.h>
#include <unistd.h>

#include "server/store/store.h"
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
                      .access_key = getenv("AWS_ACCESS_KEY_ID"),
                      .secret_key = getenv("AWS_SECRET_ACCESS_KEY"),
                      .part_bytes = PART_BYTES};
    sd_random random = {1};
    for (size_t i = 0; i < LARGE; i++)
        content[i] = (char)sd_random_bits(&random);
    enter_scratch_folder(state);
    files = s3.url ? s3_store_open(&s3, &why) : folder_store_open("store", &why);
    return files == NULL;
}

static int tear_down(void **state)
{
    files->close(files);
    return leave_scratch_folder(state);
}

static void put(const char *key, size_t size)
{
    assert_true(g_file_set_contents("source", content, (gssize)size, NULL));
    if (!files->put(files, key, "source", NULL, &why))
        fail_msg("%s", why.message);
    unlink("source");
}

static void what_is_put_comes_back_whole_and_in_ranges(void **state)
{
    (void)state;
    static const size_t sizes[] = {0, 100, LARGE};
    for (size_t i = 0; i < SD_COUNT(sizes); i++) {
        put("job/1/a.wav", sizes[i]); /* over the one before, as a retry would */
        assert_true(files->fetch(files, "job/1/a.wav", "copy", NULL, &why));
        g_autofree char *copy = NULL;
        size_t size;
        assert_true(g_file_get_contents("copy", &copy, &size, NULL));
        assert_int_equal(size, sizes[i]);
        assert_true(memcmp(copy, content, size) == 0);
        unlink("copy");
    }
    assert_true(files->read(files, "job/1/a.wav", PART_BYTES - 10, buffer, 20, &why));
    assert_memory_equal(buffer, content + PART_BYTES - 10, 20);
    assert_false(files->read(files, "job/1/a.wav", LARGE - 10, buffer, 20, &why));
}

static void removal_takes_one_folder_and_no_more(void **state)
{
    (void)state;
    static const char *const doomed[] = {"job/1/a", "job/1/b", "job/1/c", "job/1/deep/d"};
    for (size_t i = 0; i < SD_COUNT(doomed); i++)
        put(doomed[i], 1);
    put("job/10/a", 1);
    assert_true(files->remove(files, "job/1", &why));
    assert_true(files->remove(files, "job/1", &why));
    for (size_t i = 0; i < SD_COUNT(doomed); i++) {
        assert_false(files->read(files, doomed[i], 0, buffer, 1, &why));
        assert_int_equal(why.code, FAIL_NOT_FOUND);
    }
    assert_false(files->fetch(files, doomed[0], "copy", NULL, &why));
    assert_int_equal(why.code, FAIL_NOT_FOUND);
    assert_int_not_equal(access("copy", F_OK), 0);
    assert_true(files->read(files, "job/10/a", 0, buffer, 1, &why));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(what_is_put_comes_back_whole_and_in_ranges),
        cmocka_unit_test(removal_takes_one_folder_and_no_more),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
