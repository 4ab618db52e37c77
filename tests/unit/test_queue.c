/* The queue's promises. Runs on SQLite, or on the PostgreSQL database in STEMD_TEST_DATABASE. */
#include <float.h>
#include <glib.h>
#include <pthread.h>

#include "server/jobs/queue.h"
#include "server/support/changes.h"
#include "tests/support/audio_files.h"

static job_queue queue;
static failure why;
static const capacity anything = {DBL_MAX, INT64_MAX, INT64_MAX};

static database *open_database(void)
{
    const char *url = getenv("STEMD_TEST_DATABASE");
    database *db = url ? postgres_open(url, &why) : sqlite_open("queue.db", &why);
    assert_non_null(db);
    return db;
}

static size_t changed(json_t *rows)
{
    if (!rows)
        fail_msg("%s", why.message);
    size_t count = json_array_size(rows);
    json_decref(rows);
    return count;
}

static int set_up(void **state)
{
    (void)state;
    queue = (job_queue){open_database(), {"here"}, 60000, 60000, 1000};
    token secret;
    assert_true(queue_prepare(&queue, &secret, &why));
    changed(sql_query(queue.db, &why, "DELETE FROM stemd_jobs", "[]"));
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    queue.db->close(queue.db);
    return 0;
}

static void add(const char *id, double seconds, json_int_t memory_bytes)
{
    json_auto_t *request = json_object();
    new_job job = {id, "owner", .request = request, seconds, memory_bytes};
    assert_true(queue_reserve(&queue, &job, &why));
    assert_int_equal(changed(queue_get(&queue, id, &why)), 0);
    assert_int_equal(changed(queue_enqueue(&queue, &job, &why)), 1);
}

static lease claim(const char *expected_id, capacity room)
{
    json_auto_t *rows = queue_claim(&queue, &room, &why);
    const json_t *job = json_array_get(rows, 0);
    assert_non_null(rows);
    assert_string_equal(job ? json_text_at(job, "id") : "none", expected_id);
    return (lease){expected_id, (int)json_integer_at(job, "attempt")};
}

static void assert_column(const char *id, const char *column, const char *expected)
{
    json_auto_t *rows = queue_get(&queue, id, &why);
    assert_string_equal(json_text_at(json_array_get(rows, 0), column), expected);
}

static size_t succeed(lease held)
{
    json_auto_t *result = json_pack("{s:[]}", "costs");
    json_auto_t *files = json_object();
    return changed(queue_succeed(&queue, held, result, files, &why));
}

static void let_leases_run_out(void)
{
    changed(sql_query(queue.db, &why, "UPDATE stemd_jobs SET lease_ms = now_ms() - 1", "[]"));
}

static void a_worker_that_lost_its_lease_can_change_nothing(void **state)
{
    (void)state;
    add("a", 1, 1);
    lease stale = claim("a", anything);
    let_leases_run_out();
    assert_int_equal(changed(queue_renew(&queue, stale, "late", 0.5, -1, &why)), 1);
    assert_int_equal(changed(queue_rescue(&queue, &why)), 0);
    let_leases_run_out();
    assert_int_equal(changed(queue_rescue(&queue, &why)), 1);
    lease current = claim("a", anything);
    for (int finished = 0; finished < 2; finished++) {
        assert_int_equal(changed(queue_renew(&queue, stale, "stale", 0.9, 1, &why)), 0);
        assert_int_equal(changed(queue_fail(&queue, stale, &(failure){0}, &why)), 0);
        assert_int_equal(changed(queue_release(&queue, stale, 0, &why)), 0);
        assert_int_equal(changed(queue_record_crash(&queue, stale, &why)), 0);
        assert_int_equal(succeed(stale), 0);
        assert_int_equal(succeed(current), 1);
    }
    assert_column("a", "status", "succeeded");
}

static void a_cancelled_job_cannot_succeed(void **state)
{
    (void)state;
    add("a", 1, 1);
    lease held = claim("a", anything);
    assert_int_equal(changed(queue_cancel(&queue, "a", &why)), 1);
    assert_int_equal(succeed(held), 0);
    assert_column("a", "status", "cancelled");
}

static void lost_leases_count_against_a_job_and_orderly_stops_do_not(void **state)
{
    (void)state;
    add("a", 1, 1);
    for (int lost = 0; lost < QUEUE_MAX_LOST_LEASES; lost++) {
        assert_int_equal(changed(queue_release(&queue, claim("a", anything), 0, &why)), 1);
        claim("a", anything);
        let_leases_run_out();
        assert_int_equal(changed(queue_rescue(&queue, &why)), 1);
    }
    assert_column("a", "error_code", "worker_lost");
}

static void a_restart_abandons_only_its_own_leases_and_uploads(void **state)
{
    (void)state;
    add("a", 1, 1);
    claim("a", anything);
    json_auto_t *request = json_object();
    assert_true(queue_reserve(&queue, &(new_job){"b", "owner", .request = request}, &why));
    for (size_t own = 0; own < 2; own++) {
        queue.replica = own ? (token){"here"} : (token){"elsewhere"};
        assert_true(queue_abandon_own(&queue, &why));
        assert_int_equal(changed(queue_rescue(&queue, &why)), own);
        assert_int_equal(changed(queue_claim_untidy(&queue, &why)), own);
    }
}

static void short_jobs_go_first_but_cannot_squeeze_past_a_large_one(void **state)
{
    (void)state;
    add("hour", 3600, 1);
    add("large", 100, 1000);
    add("delayed", 1, 1);
    changed(queue_release(&queue, claim("delayed", anything), 60000, &why));
    claim("none", (capacity){DBL_MAX, 999, 0});
    claim("none", (capacity){99, 1000, 0});
    claim("large", (capacity){DBL_MAX, 1000, 0});
    claim("hour", anything);
}

static void costs_that_were_sent_twice_are_read_once(void **state)
{
    (void)state;
    add("a", 1, 1);
    lease held = claim("a", anything);
    json_auto_t *first = json_pack("[i,i]", 0, 1);
    json_auto_t *again = json_pack("[i,i,i]", 0, 1, 2);
    assert_true(queue_add_costs(&queue, held, first, 2, &why));
    assert_true(queue_add_costs(&queue, held, again, 3, &why));
    json_auto_t *read = queue_read_costs(&queue, "a", held.attempt, 1, &why);
    json_auto_t *expected = json_pack("[i,i]", 1, 2);
    assert_true(json_equal(read, expected));
}

static void *claim_all(void *count)
{
    for (failure own;; ++*(int *)count) {
        json_auto_t *rows = queue_claim(&queue, &anything, &own);
        if (json_array_size(rows) == 0)
            return NULL;
    }
}

static void racing_workers_claim_each_job_once(void **state)
{
    (void)state;
    enum { JOBS = 40, THREADS = 4 };
    for (int i = 0; i < JOBS; i++) {
        token id = token_ordered();
        add(id.text, 1, 1);
    }
    pthread_t threads[THREADS];
    int counts[THREADS] = {0}, total = 0;
    for (int i = 0; i < THREADS; i++)
        pthread_create(&threads[i], NULL, claim_all, &counts[i]);
    for (int i = 0; i < THREADS; i++) {
        pthread_join(threads[i], NULL);
        total += counts[i];
    }
    assert_int_equal(total, JOBS);
    assert_int_equal(queue_count(&queue, "running", &why), JOBS);
}

static void an_announcement_reaches_this_process(void **state)
{
    (void)state;
    unsigned version = changes_version("topic");
    int tries = 100; /* the listener may still be connecting */
    do
        queue.db->announce(queue.db, "topic");
    while (!changes_wait("topic", version, 0.1) && --tries);
    assert_true(tries > 0);
}

static void a_newer_schema_is_refused(void **state)
{
    (void)state;
    assert_false(sql_migrate(queue.db, (const char *const[]){NULL}, &why));
    assert_non_null(strstr(why.message, "knows only up to 0"));
}

#define queue_test(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        queue_test(a_worker_that_lost_its_lease_can_change_nothing),
        queue_test(a_cancelled_job_cannot_succeed),
        queue_test(lost_leases_count_against_a_job_and_orderly_stops_do_not),
        queue_test(a_restart_abandons_only_its_own_leases_and_uploads),
        queue_test(short_jobs_go_first_but_cannot_squeeze_past_a_large_one),
        queue_test(costs_that_were_sent_twice_are_read_once),
        queue_test(racing_workers_claim_each_job_once),
        queue_test(an_announcement_reaches_this_process),
        queue_test(a_newer_schema_is_refused),
    };
    return cmocka_run_group_tests(tests, enter_scratch_folder, leave_scratch_folder);
}
